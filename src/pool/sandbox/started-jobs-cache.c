#include "pool/sandbox/started-jobs-cache.h"

#include "base/single-flight.h"

#define LIFETIME DFS_SECONDS (1)
#define LOW_QUOTA_LIFETIME DFS_SECONDS (5)

struct DfsStartedJobsCache
{
  DfsRunner *runner;
  DfsGate *gate;
  void (*on_end) (gpointer data);
  gpointer data;

  GMutex lock; /* for all that follows */
  DfsSingleFlight flight;
  GPtrArray *jobs; /* replaced only by the caller that runs the request */
  gint64 asked_at;
  gint64 answered_at;
  gint64 expired_at;
};

DfsStartedJobsCache *
dfs_started_jobs_cache_new (DfsRunner *runner, DfsGate *gate, void (*on_end) (gpointer data),
                            gpointer data)
{
  DfsStartedJobsCache *self = g_new (DfsStartedJobsCache, 1);
  *self = (DfsStartedJobsCache){ runner, gate, on_end, data, .jobs = g_ptr_array_new () };
  g_mutex_init (&self->lock);
  dfs_single_flight_init (&self->flight, &self->lock);
  return self;
}

void
dfs_started_jobs_cache_free (DfsStartedJobsCache *self)
{
  g_ptr_array_unref (self->jobs);
  g_mutex_clear (&self->lock);
  dfs_single_flight_clear (&self->flight);
  g_free (self);
}

void
dfs_started_jobs_cache_expire (DfsStartedJobsCache *self)
{
  DFS_LOCK (&self->lock);
  self->expired_at = dfs_monotonic_time ();
}

static gboolean
any_has_ended (GPtrArray *before, GPtrArray *now)
{
  g_autoptr (GHashTable) known = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < before->len; i++)
    if (((DfsStarted *) before->pdata[i])->status != DFS_STARTED_RUNNING)
      g_hash_table_add (known, ((DfsStarted *) before->pdata[i])->id);
  for (guint i = 0; i < now->len; i++)
    {
      const DfsStarted *job = now->pdata[i];
      if (job->status != DFS_STARTED_RUNNING && !g_hash_table_contains (known, job->id))
        return TRUE;
    }
  return FALSE;
}

static gboolean
is_fresh (DfsStartedJobsCache *self)
{
  gint64 lifetime = dfs_gate_quota_is_short (self->gate) ? LOW_QUOTA_LIFETIME : LIFETIME;
  return self->asked_at > self->expired_at && dfs_monotonic_time () < self->answered_at + lifetime;
}

GPtrArray *
dfs_started_jobs_cache_list (DfsStartedJobsCache *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (!dfs_single_flight_wait (&self->flight, DFS_FOREVER, cancellable, error))
    return NULL;
  if (is_fresh (self))
    return g_ptr_array_ref (self->jobs);
  if (!dfs_may_wait (cancellable, error))
    return NULL;

  g_autoptr (GError) failure = NULL;
  gint64 asked_at = dfs_monotonic_time ();
  dfs_single_flight_begin (&self->flight);
  GPtrArray *jobs = dfs_started_list (self->runner, DFS_DELIVERY_ACTIVE, cancellable, &failure);
  if (jobs != NULL && any_has_ended (self->jobs, jobs))
    self->on_end (self->data);
  dfs_single_flight_end (&self->flight, failure);
  if (jobs == NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  g_ptr_array_unref (self->jobs);
  self->jobs = g_ptr_array_ref (jobs);
  self->asked_at = asked_at;
  self->answered_at = dfs_monotonic_time ();
  return jobs;
}
