#include "base/watchdog.h"

#include "base/wait.h"

#define LONGEST_SILENCE DFS_SECONDS (G_MAXINT32) /* so that sums do not overflow */

enum
{
  LEAST_BYTES_PER_SECOND = 1024
};

DfsWatchdog
dfs_watchdog_start (gint64 silence, DfsLiveness liveness)
{
  gint64 now = dfs_monotonic_time ();
  silence = MIN (silence, LONGEST_SILENCE);
  return (DfsWatchdog){ silence, liveness, now + silence, now + 2 * silence };
}

void
dfs_watchdog_feed (DfsWatchdog *self, gsize bytes)
{
  gint64 now = dfs_monotonic_time ();
  self->silent_at = now + self->silence;
  /* Each byte extends the deadline, up to a cap, so a fast start does not excuse a later stall. */
  gint64 extension = DFS_SECONDS (bytes) / LEAST_BYTES_PER_SECOND;
  self->slow_at = MIN (self->slow_at + extension, now + 2 * self->silence);
}

gint64
dfs_watchdog_get_time_left (DfsWatchdog *self)
{
  gint64 left = MIN (self->silent_at, self->slow_at) - dfs_monotonic_time ();
  if (left > 0)
    return left;
  gint64 more = self->liveness.ask != NULL ? self->liveness.ask (self->liveness.data) : 0;
  if (more > 0)
    {
      self->silent_at = dfs_monotonic_time () + more;
      self->slow_at = self->silent_at + more;
    }
  return more;
}

gboolean
dfs_watchdog_saw_drip (const DfsWatchdog *self)
{
  return self->slow_at < self->silent_at;
}
