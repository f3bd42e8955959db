/* Finds all the processes of one sandbox by a mark that each inherits: its soft RLIMIT_LOCKS, which
 * Linux does not enforce. Unlike a session, a variable or a descriptor, that survives setsid,
 * env -i and closefrom, needs no privilege, and can be read back after a remount. */
#pragma once

#include <glib.h>

typedef guint64 DfsProcessMark;

/* The mark of the sandbox in @folder. A copy of the folder has another. */
DfsProcessMark dfs_process_mark_of (const char *folder);

/* Call it before @pid starts any process. */
gboolean dfs_process_mark_apply (DfsProcessMark mark, GPid pid, GError **error);

/* Signals all that have @mark, also those that start meanwhile. After SIGKILL, waits for their
 * end. */
void dfs_process_mark_signal (DfsProcessMark mark, int number);
