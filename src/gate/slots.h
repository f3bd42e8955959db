/* Bounds the requests that are under way for one sandbox. Thread-safe. */
#pragma once

#include "provider/lib/limiter.h"

typedef struct DfsSlots DfsSlots;

DfsSlots *dfs_slots_new (void);
void dfs_slots_free (DfsSlots *self);

/* Some are kept for interactive calls. Long polls mostly sleep, and so are counted apart.
 * A prefetch does not wait, but fails with %DFS_ERROR_THROTTLED. */
gboolean dfs_slots_take (DfsSlots *self, DfsPriority priority, gboolean long_poll,
                         GCancellable *cancellable, GError **error);
void dfs_slots_return (DfsSlots *self, gboolean long_poll);

/* Waits until all have been returned, but not for long: a stalled request may never end. */
gboolean dfs_slots_drain (DfsSlots *self, GCancellable *cancellable, GError **error);
