#include "base/wait.h"

#include <sys/random.h>

#include "base/error.h"

GCancellable *
dfs_no_wait (void)
{
  static GCancellable *marker;
  if (g_once_init_enter (&marker))
    g_once_init_leave (&marker, g_cancellable_new ());
  return marker;
}

gboolean
dfs_may_wait (GCancellable *cancellable, GError **error)
{
  return cancellable != DFS_NO_WAIT
         || dfs_fail (error, DFS_ERROR_WOULD_BLOCK, NULL, "The call must wait");
}

typedef struct
{
  GCond *cond;
  GMutex *mutex;
} Waiter;

static void
wake (GCancellable *cancellable G_GNUC_UNUSED, gpointer data)
{
  Waiter *waiter = data;
  g_mutex_lock (waiter->mutex);
  g_cond_broadcast (waiter->cond);
  g_mutex_unlock (waiter->mutex);
}

static void
note_cancelled (GCancellable *cancellable, gpointer data)
{
  /* g_cancellable_connect() calls back at once if it is too late, on the thread that holds the
   * mutex. That thread needs no waking. */
  gpointer *pair = data;
  if (pair[1] != g_thread_self ())
    wake (cancellable, pair[0]);
}

gboolean
dfs_cond_wait (GCond *cond, GMutex *mutex, gint64 deadline, GCancellable *cancellable,
               GError **error)
{
  if (!dfs_may_wait (cancellable, error))
    return FALSE;

  Waiter waiter = { cond, mutex };
  gpointer pair[] = { &waiter, g_thread_self () };
  gulong handler = 0;
  if (cancellable != NULL)
    handler = g_cancellable_connect (cancellable, G_CALLBACK (note_cancelled), pair, NULL);

  if (!g_cancellable_is_cancelled (cancellable))
    {
      if (deadline == DFS_FOREVER)
        g_cond_wait (cond, mutex);
      else
        dfs_cond_wait_until (cond, mutex, deadline);
    }

  if (handler != 0)
    {
      /* Disconnecting waits for a running handler, which needs the mutex. */
      g_mutex_unlock (mutex);
      g_cancellable_disconnect (cancellable, handler);
      g_mutex_lock (mutex);
    }
  return !g_cancellable_set_error_if_cancelled (cancellable, error);
}

gboolean
dfs_sleep (gint64 duration, GCancellable *cancellable, GError **error)
{
  static GMutex mutex;
  GCond cond;
  g_cond_init (&cond);
  gint64 deadline = dfs_monotonic_time () + duration;
  gboolean ok = !g_cancellable_set_error_if_cancelled (cancellable, error);
  g_mutex_lock (&mutex);
  while (ok && dfs_monotonic_time () < deadline)
    ok = dfs_cond_wait (&cond, &mutex, deadline, cancellable, error);
  g_mutex_unlock (&mutex);
  g_cond_clear (&cond);
  return ok;
}

char *
dfs_random_id (gsize length)
{
  guint32 seed[8];
  if (getentropy (seed, sizeof seed) != 0)
    for (gsize i = 0; i < G_N_ELEMENTS (seed); i++)
      seed[i] = g_random_int ();
  g_autofree char *hex =
      g_compute_checksum_for_data (G_CHECKSUM_SHA256, (guchar *) seed, sizeof seed);
  return g_strndup (hex, length);
}
