#include "provider/lib/retry.h"

#include "base/backoff.h"
#include "base/wait.h"

#define FIRST_DELAY DFS_MILLISECONDS (100)
#define FIRST_THROTTLED_DELAY DFS_SECONDS (1)
#define LONGEST_DELAY DFS_SECONDS (16)
#define LONGEST_COMMAND_DELAY DFS_SECONDS (2)
#define LONGEST_THROTTLED_COMMAND_DELAY DFS_SECONDS (8)
#define MAX_BAD_REPLIES 5
#define POLL_SHARE 6 /* a change is noticed at most this part of its duration late */
#define SHORTEST_POLL DFS_MILLISECONDS (100)
#define LONGEST_POLL DFS_SECONDS (1)

DfsRetry
dfs_retry_begin (DfsProvider *provider, gboolean repeatable)
{
  return (DfsRetry){ provider, repeatable,
                     .deadline = dfs_monotonic_time () + provider->retry_timeout,
                     .first_delay = FIRST_DELAY };
}

DfsRetry
dfs_retry_begin_command (DfsProvider *provider)
{
  DfsRetry self = dfs_retry_begin (provider, TRUE);
  self.command = TRUE;
  self.paused_at = self.deadline - provider->retry_timeout;
  return self;
}

gint64
dfs_retry_get_time_left (const DfsRetry *self)
{
  return self->deadline - (self->paused_at ?: dfs_monotonic_time ());
}

void
dfs_retry_allow (DfsRetry *self, gint64 duration)
{
  self->deadline += MAX (duration - dfs_retry_get_time_left (self), 0);
}

void
dfs_retry_begin_attempt (DfsRetry *self, gint64 long_poll)
{
  self->left_at_start = dfs_retry_get_time_left (self);
  self->attempt_start = dfs_monotonic_time ();
  self->grace = MAX (long_poll - self->grace_used, 0);
  self->deadline = self->attempt_start + self->left_at_start + self->grace;
  self->paused_at = 0;
}

void
dfs_retry_end_attempt (DfsRetry *self, gboolean answered)
{
  self->paused_at = dfs_monotonic_time ();
  gint64 used = MIN (self->paused_at - self->attempt_start, self->grace);
  self->grace_used += used;
  self->deadline -= self->grace - used;
  if (answered)
    dfs_retry_allow (self, self->left_at_start - self->provider->retry_timeout / 3);
}

void
dfs_retry_note_progress (DfsRetry *self, guint64 position)
{
  if (position <= self->progress)
    return;
  self->progress = position;
  self->failures = 0;
  dfs_retry_allow (self, self->provider->retry_timeout);
}

void
dfs_retry_slow_down (DfsRetry *self, gint64 least)
{
  if (dfs_backoff (self->failures + 1, self->first_delay, LONGEST_DELAY) >= least)
    return;
  self->first_delay = least;
  self->failures = 0;
}

static gboolean
back_off (DfsRetry *self, gint64 least, gint64 longest, GCancellable *cancellable, GError **error)
{
  gint64 delay = dfs_jitter (dfs_backoff (++self->failures, self->first_delay, longest));
  gint64 left = dfs_retry_get_time_left (self);
  delay = MAX (MIN (delay, left), least);
  if (!dfs_sleep (delay, cancellable, error))
    return FALSE;
  if (self->command)
    self->deadline -= delay;
  self->provider->stats.retries++;
  return TRUE;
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

  gint64 asked = dfs_error_get_retry_after (failure);
  if (dfs_retry_get_time_left (self) <= asked)
    return dfs_fail (error, throttled ? DFS_ERROR_CAPACITY : DFS_ERROR_UNAVAILABLE,
                     unknown ? NULL : dfs_error_remedy (failure), "%s", failure->message);

  gint64 longest = LONGEST_DELAY;
  if (self->command)
    longest = throttled ? LONGEST_THROTTLED_COMMAND_DELAY : LONGEST_COMMAND_DELAY;
  else if (throttled)
    dfs_retry_slow_down (self, FIRST_THROTTLED_DELAY);
  return back_off (self, asked, longest, cancellable, error);
}

gboolean
dfs_retry_after_bad_reply (DfsRetry *self, const char *problem, GCancellable *cancellable,
                           GError **error)
{
  if (++self->bad_replies >= MAX_BAD_REPLIES
      || (self->bad_replies > 1 && dfs_retry_get_time_left (self) <= 0))
    return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "%s", problem);
  return back_off (self, 0, LONGEST_COMMAND_DELAY, cancellable, error);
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
