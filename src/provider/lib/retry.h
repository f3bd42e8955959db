/* The pacing of the two loops that lifecycle calls need: trying again, and waiting for a change. */
#pragma once

#include "provider/provider.h"

typedef struct
{
  DfsProvider *provider;
  gboolean repeatable; /* the call is harmless even if an attempt of unknown outcome took effect */
  gint64 deadline;
  gint64 first_delay;
  guint failures; /* since first_delay was set */
} DfsRetry;

/* The provider's retry_timeout starts now. */
DfsRetry dfs_retry_begin (DfsProvider *provider, gboolean repeatable);

/* Makes the next delay at least about @least, and the later ones grow from there. */
void dfs_retry_slow_down (DfsRetry *self, gint64 least);

/**
 * dfs_retry_again:
 * @failure: how the last attempt ended
 *
 * Backs off after %DFS_ERROR_THROTTLED, %DFS_ERROR_NOT_RUN and, if the call is repeatable,
 * %DFS_ERROR_OUTCOME_UNKNOWN. Once time is up, the first becomes %DFS_ERROR_CAPACITY and the
 * others %DFS_ERROR_UNAVAILABLE. Any other failure is copied to @error as it is.
 *
 * Returns: whether to make another attempt
 */
gboolean dfs_retry_again (DfsRetry *self, const GError *failure, GCancellable *cancellable,
                          GError **error);

typedef struct
{
  gint64 start;
  gint64 timeout;
} DfsPoll;

/* @timeout: microseconds */
DfsPoll dfs_poll_begin (gint64 timeout);

/**
 * dfs_poll_again:
 * @what: what is awaited, such as "the sandbox to start"
 *
 * Sleeps between two looks: briefly at first, and never longer than a second.
 *
 * Returns: %FALSE when cancelled, or with %DFS_ERROR_UNAVAILABLE once time is up
 */
gboolean dfs_poll_again (const DfsPoll *self, const char *what, GCancellable *cancellable,
                         GError **error);
