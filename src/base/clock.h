/* The one source of time, in microseconds. A unit test can stop it and move it by hand. */
#pragma once

#include <glib.h>

gint64 dfs_monotonic_time (void);
/* Since the Unix epoch. */
gint64 dfs_real_time (void);

/* g_cond_wait_until() on this clock, so it may wake early. Returns %FALSE after @deadline. */
gboolean dfs_cond_wait_until (GCond *cond, GMutex *mutex, gint64 deadline);

/* The rest is for tests. */

/* From now on only dfs_clock_advance() moves the time. Call it while no thread waits on the clock.
 * A later call sets the real time back to the system's, and leaves the monotonic time alone. */
void dfs_clock_freeze (void);
/* Wakes each thread whose deadline has come. The caller must not hold such a thread's mutex. */
void dfs_clock_advance (gint64 duration);
/* The earliest monotonic time that a thread waits for on the frozen clock, or %G_MAXINT64. */
gint64 dfs_clock_get_next_deadline (void);
