/* The kernel flushes at the close of every copy of a descriptor, and does not say which is last. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Whether /proc shows that the file with the inode number @ino is still open for writing in the
 * thread that opened it, or in a process from which @closer has inherited it. */
gboolean dfs_holders_remain (pid_t opener, pid_t closer, guint64 ino);
