#include "provider/lib/retry.h"

#include "base/backoff.h"
#include "base/wait.h"

#define FIRST_DELAY DFS_MILLISECONDS (100)
#define FIRST_THROTTLED_DELAY DFS_SECONDS (1)
#define LONGEST_DELAY DFS_SECONDS (16)
#define POLL_SHARE 6 /* a change is noticed at most this part of its duration late */
#define SHORTEST_POLL DFS_MILLISECONDS (100)
#define LONGEST_POLL DFS_SECONDS (1)

DfsRetry
dfs_retry_begin (DfsProvider *provider, gboolean repeatable)
{
  return (DfsRetry){ provider, repeatable, dfs_monotonic_time () + provider->retry_timeout,
                     FIRST_DELAY, 0 };
}

void
dfs_retry_slow_down (DfsRetry *self, gint64 least)
{
  if (dfs_backoff (self->failures + 1, self->first_delay, LONGEST_DELAY) >= least)
    return;
  self->first_delay = least;
  self->failures = 0;
}

gboolean
dfs_retry_again (DfsRetry *self, const GError *failure, GCancellable *cancellable, GError **error)
{
  gboolean throttled = dfs_error_is (failure, DFS_ERROR_THROTTLED);
  gboolean unknown = dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN);
  if (!throttled && !dfs_error_is (failure, DFS_ERROR_NOT_RUN) && !(unknown && self->repeatable))
    {
      g_propagate_error (error, g_error_copy (failure));
      return FALSE;
    }

  gint64 left = self->deadline - dfs_monotonic_time ();
  gint64 asked = dfs_error_get_retry_after (failure);
  if (left <= asked)
    return dfs_fail (error, throttled ? DFS_ERROR_CAPACITY : DFS_ERROR_UNAVAILABLE,
                     unknown ? NULL : dfs_error_remedy (failure), "%s", failure->message);

  if (throttled)
    dfs_retry_slow_down (self, FIRST_THROTTLED_DELAY);
  gint64 delay = dfs_jitter (dfs_backoff (++self->failures, self->first_delay, LONGEST_DELAY));
  if (!dfs_sleep (CLAMP (delay, asked, left), cancellable, error))
    return FALSE;
  self->provider->stats.retries++;
  return TRUE;
}

DfsPoll
dfs_poll_begin (gint64 timeout)
{
  return (DfsPoll){ dfs_monotonic_time (), timeout };
}

gboolean
dfs_poll_again (const DfsPoll *self, const char *what, GCancellable *cancellable, GError **error)
{
  gint64 waited = dfs_monotonic_time () - self->start;
  if (waited >= self->timeout)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE,
                     "Look again later, since it may still happen, and check the provider's status",
                     "Gave up after waiting %" G_GINT64_FORMAT " s for %s",
                     self->timeout / G_USEC_PER_SEC, what);
  return dfs_sleep (CLAMP (waited / POLL_SHARE, SHORTEST_POLL, LONGEST_POLL), cancellable, error);
}
