#pragma once

#include "base/wait.h"

/* Holds a cancellable that fires when either of two others does, or when time is up. */
typedef struct DfsLinkedCancellable DfsLinkedCancellable;

/* @first and @second may be %NULL, and @timeout %DFS_FOREVER. */
DfsLinkedCancellable *dfs_linked_cancellable_new (GCancellable *first, GCancellable *second,
                                                  gint64 timeout);
GCancellable *dfs_linked_cancellable_get (DfsLinkedCancellable *self);
void dfs_linked_cancellable_free (DfsLinkedCancellable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsLinkedCancellable, dfs_linked_cancellable_free)
