#include "base/clock.h"

#include <stdatomic.h>

/* A frozen clock does not know its waiters, so they look at it this often. */
#define FROZEN_POLL_INTERVAL 500

static atomic_llong frozen_monotonic; /* 0 while the system's clock is in use */
static gint64 frozen_real_offset;

gint64
dfs_monotonic_time (void)
{
  gint64 frozen = frozen_monotonic;
  return frozen != 0 ? frozen : g_get_monotonic_time ();
}

gint64
dfs_real_time (void)
{
  gint64 frozen = frozen_monotonic;
  return frozen != 0 ? frozen + frozen_real_offset : g_get_real_time ();
}

gboolean
dfs_cond_wait_until (GCond *cond, GMutex *mutex, gint64 deadline)
{
  if (frozen_monotonic == 0)
    return g_cond_wait_until (cond, mutex, deadline);
  if (frozen_monotonic < deadline)
    g_cond_wait_until (cond, mutex, g_get_monotonic_time () + FROZEN_POLL_INTERVAL);
  return frozen_monotonic < deadline;
}

void
dfs_clock_freeze (void)
{
  gint64 now = dfs_monotonic_time ();
  frozen_real_offset = dfs_real_time () - now;
  frozen_monotonic = now;
}

void
dfs_clock_advance (gint64 duration)
{
  g_assert (frozen_monotonic != 0);
  frozen_monotonic += duration;
}
