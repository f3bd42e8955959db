/* Remedies that suit whoever reads them. A user of a mount acts through the tree's files, and a
 * user of the command may have no mount. So a remedy has a placeholder for each such action or
 * file, which dfs_fail() replaces. The table in remedy.c lists them. */
#pragma once

#include <glib.h>

/* From now on this process names commands. Until then it names the tree's files. */
void dfs_remedy_name_commands (void);
/* The commands name this pool and sandbox, unless another call has given others.
 * @sandbox: (nullable) */
void dfs_remedy_note_subject (const char *pool, const char *sandbox);

/* Returns: (transfer full): @text with its placeholders replaced; other braces stay */
char *dfs_remedy_expand (const char *text);
