/* Decides when to stop waiting for a peer that is silent, or too slow. */
#pragma once

#include <glib.h>

/* A way to find out whether a quiet peer is still at work. Both members may be %NULL. */
typedef struct
{
  /* May block. Returns how many microseconds longer to wait, or 0 to give up. */
  gint64 (*ask) (gpointer data);
  gpointer data;
} DfsLiveness;

/* Times are monotonic. */
typedef struct
{
  gint64 silence;
  DfsLiveness liveness;
  gint64 silent_at; /* unless any byte comes */
  gint64 slow_at;   /* unless bytes come at the least rate */
} DfsWatchdog;

/* Times out after @silence microseconds with no byte, or once the transfer is twice that long
 * behind a rate of 1 KiB a second. */
DfsWatchdog dfs_watchdog_start (gint64 silence, DfsLiveness liveness);
/* Call it when @bytes have moved, in either direction. */
void dfs_watchdog_feed (DfsWatchdog *self, gsize bytes);
/* Returns how many microseconds to wait at most, or 0 to give up. At the timeout it first calls the
 * liveness check, and so may block. */
gint64 dfs_watchdog_get_time_left (DfsWatchdog *self);
/* After giving up: whether bytes did come, but too few. */
gboolean dfs_watchdog_saw_drip (const DfsWatchdog *self);
