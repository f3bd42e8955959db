/* Keeps requests under a quota. The window slides, so a burst passes at once. Thread-safe. */
#pragma once

#include "base/wait.h"

#define DFS_QUOTA_WINDOW DFS_SECONDS (60)

typedef enum
{
  DFS_PRIORITY_INTERACTIVE, /* a caller is waiting for this request */
  DFS_PRIORITY_BULK,        /* part of a large transfer */
  DFS_PRIORITY_PREFETCH,    /* speculative: it gets one attempt, and fails rather than wait */
} DfsPriority;

typedef struct DfsLimiter DfsLimiter;

/**
 * dfs_limiter_get:
 * @key: (nullable): callers that give the same key share one limiter, with the latest @limit
 * @limit: requests in any @window; 0 is no limit
 * @window: in microseconds, usually %DFS_QUOTA_WINDOW
 *
 * Returns: (transfer full)
 */
DfsLimiter *dfs_limiter_get (const char *key, guint limit, gint64 window);
void dfs_limiter_unref (DfsLimiter *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsLimiter, dfs_limiter_unref)

/**
 * dfs_limiter_acquire:
 * @owner: (nullable): any pointer that identifies a sandbox; waiting owners take turns
 *
 * Waits until the quota allows a request, and counts it. Interactive calls go first, and part of
 * the quota is reserved for them. Fails when cancelled, and with %DFS_ERROR_THROTTLED for a
 * prefetch that would have to wait.
 */
gboolean dfs_limiter_acquire (DfsLimiter *self, DfsPriority priority, gconstpointer owner,
                              GCancellable *cancellable, GError **error);

/* Whether so little quota is left that optional requests should be skipped. */
gboolean dfs_limiter_is_short (DfsLimiter *self);
