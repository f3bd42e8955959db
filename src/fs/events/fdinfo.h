/* FUSE is not told of inotify watches, but /proc lists them. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Adds the inode numbers that @thread's process watches on @device to @numbers, a set that frees
 * its keys. Returns that process if there are any, 0 if there are none, and -1 if it has ended. */
pid_t dfs_find_watches (pid_t thread, dev_t device, GHashTable *numbers);

/* Returns: (transfer full) (element-type pid_t): the processes of our own user */
GArray *dfs_list_processes (void);
