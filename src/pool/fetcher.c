#include "pool/fetcher.h"

#include "base/error.h"
#include "base/single-flight.h"

#define OUTAGE_TIMEOUT DFS_MILLISECONDS (1500)
#define RESTART_AGE DFS_MILLISECONDS (500)

/* Requests are numbered from 1. */
struct DfsFetcher
{
  DfsTaskGroup *tasks;
  DfsFetchFunc fetch;
  gpointer data;

  GMutex lock; /* for all that follows */
  DfsSingleFlight flight;
  guint64 started;           /* the last request that began */
  guint64 expired;           /* this one and all before it are too old to count */
  GCancellable *cancellable; /* of the request that is under way, or NULL */
  gint64 start_time;

  guint64 succeeded;
  gint64 success_time;
  gint64 usual_duration;
  guint64 failed;
  GError *failure; /* until one succeeds */
};

DfsFetcher *
dfs_fetcher_new (DfsTaskGroup *tasks, DfsFetchFunc fetch, gpointer data)
{
  DfsFetcher *self = g_new (DfsFetcher, 1);
  *self = (DfsFetcher){ .tasks = tasks, .fetch = fetch, .data = data };
  g_mutex_init (&self->lock);
  dfs_single_flight_init (&self->flight, &self->lock);
  return self;
}

void
dfs_fetcher_free (DfsFetcher *self)
{
  g_clear_error (&self->failure);
  g_mutex_clear (&self->lock);
  dfs_single_flight_clear (&self->flight);
  g_free (self);
}

static void
run_fetch (gpointer data, GCancellable *cancellable)
{
  DfsFetcher *self = data;
  g_autoptr (GError) failure = NULL;
  gboolean ok = self->fetch (self->data, cancellable, &failure);

  dfs_single_flight_end (&self->flight, failure);
  if (ok)
    {
      g_clear_error (&self->failure);
      self->succeeded = self->started;
      self->success_time = dfs_monotonic_time ();
      self->usual_duration = MIN (self->success_time - self->start_time, DFS_LIST_LIFETIME);
    }
  else if (!dfs_error_is_cancelled (failure))
    {
      g_clear_error (&self->failure);
      self->failure = g_steal_pointer (&failure);
      self->failed = self->started;
    }
  g_clear_object (&self->cancellable);
  g_mutex_unlock (&self->lock);
}

static gboolean
start_fetch (DfsFetcher *self, GError **error)
{
  if (self->flight.running)
    return TRUE;
  if (dfs_task_group_is_finished (self->tasks))
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Open the path again",
                     "The pool was unmounted or reloaded");
  g_autoptr (GCancellable) cancellable = g_cancellable_new ();
  if (!dfs_task_group_spawn_with (self->tasks, cancellable, run_fetch, self, error))
    return FALSE;
  self->cancellable = g_steal_pointer (&cancellable);
  self->started++;
  self->start_time = dfs_monotonic_time ();
  dfs_single_flight_begin (&self->flight);
  g_mutex_lock (&self->lock);
  return TRUE;
}

static gboolean
is_fresh (DfsFetcher *self, guint64 expired, gint64 now)
{
  return self->succeeded > expired && now - self->success_time < DFS_LIST_LIFETIME;
}

static gboolean
is_down (DfsFetcher *self)
{
  return dfs_error_is (self->failure, DFS_ERROR_UNAVAILABLE)
         || dfs_error_is (self->failure, DFS_ERROR_CAPACITY);
}

/* A request that began during an outage may still be stalled or backing off after the outage. */
static void
cancel_old_request (DfsFetcher *self, gint64 now)
{
  if (!self->flight.running || now - self->start_time < RESTART_AGE + self->usual_duration)
    return;
  g_autoptr (GCancellable) cancellable = g_object_ref (self->cancellable);
  g_mutex_unlock (&self->lock);
  g_cancellable_cancel (cancellable);
  g_mutex_lock (&self->lock);
}

static gboolean
copy_last_failure (DfsFetcher *self, GError **error)
{
  if (self->failure == NULL)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "The provider has not answered yet");
  g_propagate_error (error, g_error_copy (self->failure));
  return FALSE;
}

gboolean
dfs_fetcher_ensure (DfsFetcher *self, gint64 timeout, GCancellable *cancellable, GError **error)
{
  gint64 now = dfs_monotonic_time ();
  DFS_LOCK (&self->lock);
  guint64 expired = self->expired;
  guint64 too_early = MAX (self->failed, expired);
  if (is_fresh (self, expired, now))
    return TRUE;
  if (!dfs_may_wait (cancellable, error))
    return FALSE;
  if (is_down (self))
    cancel_old_request (self, now);

  while (!is_fresh (self, expired, now))
    {
      if (is_down (self))
        timeout = MIN (timeout, OUTAGE_TIMEOUT + self->usual_duration);
      gint64 deadline = timeout == DFS_FOREVER ? DFS_FOREVER : now + timeout;
      if ((self->failure != NULL && self->failed > too_early) || dfs_monotonic_time () >= deadline)
        return copy_last_failure (self, error);
      if (!start_fetch (self, error))
        return FALSE;
      /* A request's failure is judged above, since it counts only if that was not expired. */
      if (!dfs_single_flight_wait (&self->flight, deadline, cancellable, NULL)
          && g_cancellable_set_error_if_cancelled (cancellable, error))
        return FALSE;
    }
  return TRUE;
}

void
dfs_fetcher_nudge (DfsFetcher *self)
{
  gint64 now = dfs_monotonic_time ();
  DFS_LOCK (&self->lock);
  if (!is_fresh (self, self->expired, now) && now - self->start_time >= DFS_LIST_LIFETIME)
    start_fetch (self, NULL);
}

void
dfs_fetcher_expire (DfsFetcher *self)
{
  DFS_LOCK (&self->lock);
  self->expired = self->started;
}

GError *
dfs_fetcher_dup_failure (DfsFetcher *self)
{
  DFS_LOCK (&self->lock);
  return self->failure != NULL ? g_error_copy (self->failure) : NULL;
}
