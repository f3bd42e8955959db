/* Finds the programs that watch files/ with inotify, tells the caches, and has their events raised.
 * Its thread runs only while there are watches, or shortly after a call. Thread-safe. */
#pragma once

#include "fs/request.h"

DfsWatchers *dfs_watchers_new (DfsFs *fs);
/* After the mount's tasks have finished, and before the pools close. */
void dfs_watchers_forget (DfsWatchers *self);
void dfs_watchers_free (DfsWatchers *self);

/* These two never block. */
void dfs_watchers_note_caller (DfsWatchers *self, pid_t caller);
void dfs_watchers_note_events (DfsWatchers *self);

/* Looks for new watches now. With @sandbox, it also lists that sandbox's watched directories. */
void dfs_watchers_catch_up (DfsWatchers *self, DfsSandbox *sandbox, GCancellable *cancellable);
