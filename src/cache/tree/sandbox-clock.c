#include "cache/tree/sandbox-clock.h"

#include <time.h>

#include "shell/record.h"

/* A sandbox's word must not make our sums overflow. */
#define MAX_TIME (G_MAXINT64 / 2)

static gint64
read_clock (clockid_t id)
{
  struct timespec now;
  clock_gettime (id, &now);
  return now.tv_sec * DFS_NANO + now.tv_nsec;
}

gint64
dfs_host_time (void)
{
  return read_clock (CLOCK_REALTIME);
}

void
dfs_sandbox_clock_sample (DfsSandboxClock *self, gint64 asked_at, gint64 time)
{
  if (time <= 0 || time > MAX_TIME)
    return;
  gint64 least = time - dfs_host_time ();
  gint64 most = time + dfs_clock_tick (time) - asked_at;
  /* If this contradicts the earlier samples, one of the clocks has drifted or been set. */
  if (!self->sampled || least > self->most_ahead || most < self->least_ahead)
    *self = (DfsSandboxClock){ TRUE, least, most, 0 };
  self->least_ahead = MAX (self->least_ahead, least);
  self->most_ahead = MIN (self->most_ahead, most);
  self->latest = MAX (self->latest, time);
}

/* Most clocks do agree, and more closely than a round trip can show. */
static gboolean
may_agree (const DfsSandboxClock *self)
{
  return self->least_ahead <= 0 && self->most_ahead >= 0;
}

gint64
dfs_sandbox_clock_now (DfsSandboxClock *self)
{
  gint64 now = dfs_host_time () + (may_agree (self) ? 0 : self->most_ahead);
  return self->latest = MAX (self->latest + 1, now);
}

/* File systems stamp with the coarse clock. */
gint64
dfs_sandbox_clock_floor (const DfsSandboxClock *self)
{
  return read_clock (CLOCK_REALTIME_COARSE) + (may_agree (self) ? 0 : self->least_ahead);
}
