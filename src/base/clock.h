/* The one source of time, in microseconds. A unit test can stop it and move it by hand. */
#pragma once

#include <glib.h>

gint64 dfs_monotonic_time (void);
/* Since the Unix epoch. */
gint64 dfs_real_time (void);

/* g_cond_wait_until() on this clock. It may wake early. Returns %FALSE once @deadline has passed.
 */
gboolean dfs_cond_wait_until (GCond *cond, GMutex *mutex, gint64 deadline);

/* For tests: from now on only dfs_clock_advance() moves the time. Call it before any thread runs.
 */
void dfs_clock_freeze (void);
void dfs_clock_advance (gint64 duration);
