/* All the processes of one sandbox. Each inherits a mark: its soft RLIMIT_LOCKS, which Linux does
 * not enforce. Unlike a session, a variable or a descriptor, that survives setsid, env -i and
 * closefrom, needs no privilege, and can be read back after a remount. */
#pragma once

#include <glib.h>

typedef guint64 DfsFamily;

/* The mark of the sandbox in @folder. A copy of the folder has another. */
DfsFamily dfs_family_of (const char *folder);

/* Call it before @pid starts any process. */
gboolean dfs_family_add (DfsFamily family, GPid pid, GError **error);

/* Signals every member, also those that are born meanwhile. After SIGKILL, waits for their end. */
void dfs_family_signal (DfsFamily family, int number);
