/* Waits that yield to a GCancellable. Times are in microseconds. */
#pragma once

#include <gio/gio.h>

#include "base/clock.h"

#define DFS_SECONDS(n) ((gint64) ((n) * (gint64) G_USEC_PER_SEC))
#define DFS_MILLISECONDS(n) ((gint64) (n) *1000)
#define DFS_FOREVER G_MAXINT64

/* Holds @mutex to the end of the scope. */
#define DFS_LOCK(mutex)                                                                            \
  G_GNUC_UNUSED g_autoptr (GMutexLocker) G_PASTE (locker, __LINE__) = g_mutex_locker_new (mutex)

/* For a function whose caller must hold @mutex. It can only tell that someone does. */
#define DFS_ASSERT_LOCKED(mutex) g_assert (!g_mutex_trylock (mutex))

/* Stands for a cancellable where the caller may not block, as on a FUSE worker. A function that
 * would have to then fails with %DFS_ERROR_WOULD_BLOCK, having changed nothing. A %NULL cancellable
 * means what it does in GLib: block, with no way to cancel. */
#define DFS_NO_WAIT (dfs_no_wait ())
GCancellable *dfs_no_wait (void);

/* Call it before anything that blocks. It fails for %DFS_NO_WAIT. */
gboolean dfs_may_wait (GCancellable *cancellable, GError **error);

/* Returns %FALSE only when cancelled, or for %DFS_NO_WAIT. */
gboolean dfs_sleep (gint64 duration, GCancellable *cancellable, GError **error);

/**
 * dfs_cond_wait:
 * @deadline: monotonic time, or %DFS_FOREVER
 *
 * One g_cond_wait_until() that cancellation also ends. It may wake early, so call it in a loop
 * that checks the condition and the deadline. Never cancel while holding @mutex.
 *
 * Returns: %FALSE only when cancelled, or for %DFS_NO_WAIT
 */
gboolean dfs_cond_wait (GCond *cond, GMutex *mutex, gint64 deadline, GCancellable *cancellable,
                        GError **error);

/* Returns: (transfer full): @length random hex digits (at most 64), unique across machines */
char *dfs_random_id (gsize length);
