/* An estimate of the sandbox's clock, from the times that its replies carry. In nanoseconds. */
#pragma once

#include <glib.h>

/* All zeros is a clock that is taken to agree with the host's. */
typedef struct
{
  gboolean sampled;
  gint64 least_ahead; /* of the host's */
  gint64 most_ahead;
  gint64 latest; /* that was given out or seen, so that time does not run backwards */
} DfsSandboxClock;

gint64 dfs_host_time (void);

/* The sandbox's clock showed @time at some point since the host's showed @asked_at. */
void dfs_sandbox_clock_sample (DfsSandboxClock *self, gint64 asked_at, gint64 time);
/* A time for a change made now, which is no older than anything that the sandbox has stamped. */
gint64 dfs_sandbox_clock_now (DfsSandboxClock *self);
/* A time that is no later than any that the sandbox will stamp from now on. */
gint64 dfs_sandbox_clock_floor (const DfsSandboxClock *self);
