/* Keeps one of a provider's lists at most 5 s old, on demand. Callers share one request, which
 * none of them can cancel for the others. */
#pragma once

#include "base/linked-cancellable.h"
#include "base/task-group.h"

#define DFS_LIST_LIFETIME DFS_SECONDS (5)

typedef struct DfsFetcher DfsFetcher;
/* Asks the provider and stores the answer. Never runs twice at once. */
typedef gboolean (*DfsFetchFunc) (gpointer data, GCancellable *cancellable, GError **error);

DfsFetcher *dfs_fetcher_new (DfsTaskGroup *tasks, DfsFetchFunc fetch, gpointer data);
void dfs_fetcher_free (DfsFetcher *self);

/* Waits for up to @timeout, which may be %DFS_FOREVER, but only briefly if the last request
 * found the provider down. */
gboolean dfs_fetcher_ensure (DfsFetcher *self, gint64 timeout, GCancellable *cancellable,
                             GError **error);
/* Starts a request if the list is stale, and does not wait. */
void dfs_fetcher_nudge (DfsFetcher *self);
/* Makes the list stale, and any request that is under way too. */
void dfs_fetcher_expire (DfsFetcher *self);
/* Returns: (transfer full) (nullable): why the last request failed, if it did */
GError *dfs_fetcher_dup_failure (DfsFetcher *self);
