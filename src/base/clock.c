#include "base/clock.h"

#include <stdatomic.h>

#include "base/wait.h"

/* A thread that waits on the frozen clock. */
typedef struct
{
  GCond *cond;
  GMutex *mutex;
  gint64 deadline;
} Waiter;

static atomic_llong frozen_monotonic; /* 0 while the system's clock is in use */
static atomic_llong frozen_real_offset;

static GMutex waiters_lock; /* taken after a waiter's own mutex */
static GSList *waiters;     /* those that have not been woken for their deadline */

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

  Waiter waiter = { cond, mutex, deadline };
  g_mutex_lock (&waiters_lock);
  waiters = g_slist_prepend (waiters, &waiter);
  g_mutex_unlock (&waiters_lock);
  if (frozen_monotonic < deadline)
    g_cond_wait (cond, mutex);
  g_mutex_lock (&waiters_lock);
  waiters = g_slist_remove (waiters, &waiter);
  g_mutex_unlock (&waiters_lock);
  return frozen_monotonic < deadline;
}

void
dfs_clock_freeze (void)
{
  gint64 now = dfs_monotonic_time ();
  frozen_real_offset = g_get_real_time () - now;
  frozen_monotonic = now;
}

/* Only with a waiter's mutex can we know that it has begun to wait, and will get the broadcast.
 * That mutex comes first in the lock order, so this only tries it. Returns %FALSE if one was busy.
 */
static gboolean
try_wake_due_waiters (void)
{
  DFS_LOCK (&waiters_lock);
  for (GSList **link = &waiters; *link != NULL;)
    {
      Waiter *waiter = (*link)->data;
      if (waiter->deadline > frozen_monotonic)
        {
          link = &(*link)->next;
          continue;
        }
      if (!g_mutex_trylock (waiter->mutex))
        return FALSE;
      g_cond_broadcast (waiter->cond);
      g_mutex_unlock (waiter->mutex);
      *link = g_slist_delete_link (*link, *link);
    }
  return TRUE;
}

void
dfs_clock_advance (gint64 duration)
{
  g_assert (frozen_monotonic != 0);
  frozen_monotonic += duration;
  while (!try_wake_due_waiters ())
    g_thread_yield ();
}

gint64
dfs_clock_get_next_deadline (void)
{
  DFS_LOCK (&waiters_lock);
  gint64 next = G_MAXINT64;
  for (const GSList *link = waiters; link != NULL; link = link->next)
    next = MIN (next, ((const Waiter *) link->data)->deadline);
  return next;
}
