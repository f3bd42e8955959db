/* The kernel raises an inotify event only for a call that it has served itself. So a thread of
 * ours repeats each change through the mount. We recognise its requests by their thread id, and
 * answer them with dfs_event_replay_ops, which change nothing and never wait. */
#pragma once

#include "fs/ops.h"

DfsEventReplay *dfs_event_replay_new (DfsFs *fs);
void dfs_event_replay_free (DfsEventReplay *self);

/* Returns when all are raised. One thread at a time. */
void dfs_event_replay_raise (DfsEventReplay *self, GArray *events, GCancellable *cancellable);

gboolean dfs_event_replay_is_caller (DfsEventReplay *self, pid_t caller);
extern const DfsNodeOps dfs_event_replay_ops;
