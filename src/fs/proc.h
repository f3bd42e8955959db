/* What /proc says of the mount's callers. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Returns: (transfer full) (nullable): the text of /proc/@thread/@name */
char *dfs_proc_read (pid_t thread, const char *name);
/* Returns: (transfer full) (nullable): the fdinfo of the descriptor whose number is @fd */
char *dfs_proc_read_fdinfo (pid_t thread, const char *fd);

/* The number that follows @label in @text, which may be %NULL; or 0. */
guint64 dfs_proc_number (const char *text, const char *label, guint base);
