/* The kernel raises an inotify event only for a call that it has served itself. So a thread of
 * ours, the ghost, repeats each change through the mount. Its calls are known by their thread id
 * and get answers of their own, which change nothing and never wait. */
#pragma once

#include "fs/ops.h"

DfsGhost *dfs_ghost_new (DfsFs *fs);
void dfs_ghost_free (DfsGhost *self);

/* Returns when all are raised. One thread at a time. */
void dfs_ghost_raise (DfsGhost *self, GArray *events, GCancellable *cancellable);

gboolean dfs_ghost_is (DfsGhost *self, pid_t caller);
extern const DfsNodeOps dfs_ghost_ops;
