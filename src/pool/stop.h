#pragma once

#include "base/wait.h"

/* Holds a cancellable that fires when either of two others does, or when time is up. */
typedef struct DfsStop DfsStop;

/* @first and @second may be %NULL, and @patience %DFS_FOREVER. */
DfsStop *dfs_stop_new (GCancellable *first, GCancellable *second, gint64 patience);
GCancellable *dfs_stop_get (DfsStop *self);
void dfs_stop_free (DfsStop *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsStop, dfs_stop_free)
