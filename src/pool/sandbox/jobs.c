#include "pool/sandbox/jobs.h"

#include "base/single-flight.h"
#include "pool/fetcher.h"

#define LIFETIME DFS_SECONDS (1)
#define LOW_QUOTA_LIFETIME DFS_SECONDS (5)
#define PASSIVE_TIMEOUT DFS_SECONDS (3)
#define START_PAUSE DFS_MILLISECONDS (100)

struct DfsJobs
{
  DfsRunner *runner;
  DfsGate *gate;
  DfsLifecycle *lifecycle;
  DfsJobEndFunc on_end;
  gpointer data;

  GMutex lock; /* for all that follows */
  GCond dismissed;
  GPtrArray *ours; /* of DfsJob: under way through this process */
  DfsJob *last;
  GHashTable *watched; /* ids of started jobs */

  DfsSingleFlight listing;
  GHashTable *gone;   /* ids that have ended or been removed since the list was asked for */
  GPtrArray *started; /* of DfsStarted; replaced, never changed */
  GPtrArray *others;  /* likewise, of others' execs; NULL until the sandbox has been asked */
  gint64 asked_at;
  gint64 answered_at;
  gint64 expired_at;
  gint64 next_passive_at;
};

static GPtrArray *
new_list (void)
{
  return g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_started_unref);
}

DfsJobs *
dfs_jobs_new (DfsRemote *remote, DfsJobEndFunc on_end, gpointer data)
{
  DfsGate *gate = dfs_remote_get_gate (remote);
  DfsJobs *self = g_new (DfsJobs, 1);
  *self = (DfsJobs){ dfs_runner_new (remote), gate, dfs_gate_get_lifecycle (gate), on_end, data,
                     .started = new_list () };
  self->ours = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_job_unref);
  self->watched = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  self->gone = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_mutex_init (&self->lock);
  g_cond_init (&self->dismissed);
  dfs_single_flight_init (&self->listing, &self->lock);
  return self;
}

void
dfs_jobs_free (DfsJobs *self)
{
  g_clear_pointer (&self->last, dfs_job_unref);
  g_clear_pointer (&self->others, g_ptr_array_unref);
  g_ptr_array_unref (self->started);
  g_ptr_array_unref (self->ours);
  g_hash_table_unref (self->watched);
  g_hash_table_unref (self->gone);
  dfs_runner_free (self->runner);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->dismissed);
  dfs_single_flight_clear (&self->listing);
  g_free (self);
}

DfsRunner *
dfs_jobs_get_runner (DfsJobs *self)
{
  return self->runner;
}

gboolean
dfs_jobs_admit (DfsJobs *self, DfsJob *job, GError **error)
{
  const DfsJobTraits *traits = dfs_job_get_traits (job);
  DFS_LOCK (&self->lock);
  if (traits->detached)
    g_hash_table_add (self->watched, g_strdup (dfs_job_get_id (job)));
  if (traits->is_exec)
    {
      g_clear_pointer (&self->last, dfs_job_unref);
      self->last = dfs_job_ref (job);
    }
  if (!traits->bars_pause)
    return TRUE;
  if (!dfs_lifecycle_begin_job (self->lifecycle, dfs_job_get_id (job), error))
    return FALSE;
  g_ptr_array_add (self->ours, dfs_job_ref (job));
  return TRUE;
}

void
dfs_jobs_watch (DfsJobs *self, const char *id)
{
  DFS_LOCK (&self->lock);
  g_hash_table_add (self->watched, g_strdup (id));
}

static void
forget_others (DfsJobs *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  g_clear_pointer (&self->others, g_ptr_array_unref);
  self->next_passive_at = 0;
}

void
dfs_jobs_expire (DfsJobs *self, gboolean execs_too)
{
  DFS_LOCK (&self->lock);
  self->expired_at = dfs_monotonic_time ();
  if (execs_too)
    forget_others (self);
}

void
dfs_jobs_assume_no_others (DfsJobs *self)
{
  DFS_LOCK (&self->lock);
  forget_others (self);
  self->others = new_list ();
}

static void
note_gone (DfsJobs *self, const char *id)
{
  DFS_ASSERT_LOCKED (&self->lock);
  if (self->listing.running)
    g_hash_table_add (self->gone, g_strdup (id));
}

void
dfs_jobs_forget (DfsJobs *self, const DfsStarted *job)
{
  DFS_LOCK (&self->lock);
  note_gone (self, job->id);
  g_hash_table_remove (self->watched, job->id);
  g_autoptr (GPtrArray) before = self->started;
  self->started = new_list ();
  for (guint i = 0; i < before->len; i++)
    if (!g_str_equal (((DfsStarted *) before->pdata[i])->id, job->id))
      g_ptr_array_add (self->started, dfs_started_ref (before->pdata[i]));
}

void
dfs_jobs_dismiss (DfsJobs *self, DfsJob *job, gboolean stray)
{
  DFS_LOCK (&self->lock);
  if (g_ptr_array_remove (self->ours, job))
    {
      dfs_lifecycle_end_job (self->lifecycle, dfs_job_get_id (job));
      if (!stray)
        note_gone (self, dfs_job_get_id (job));
    }
  if (stray && dfs_job_get_traits (job)->is_exec)
    forget_others (self);
  g_cond_broadcast (&self->dismissed);
}

void
dfs_jobs_wait_dismissed (DfsJobs *self, DfsJob *job, gint64 timeout)
{
  gint64 deadline = dfs_monotonic_time () + timeout;
  DFS_LOCK (&self->lock);
  while (g_ptr_array_find (self->ours, job, NULL) && dfs_monotonic_time () < deadline)
    dfs_cond_wait_until (&self->dismissed, &self->lock, deadline);
}

DfsJob *
dfs_jobs_ref_last (DfsJobs *self)
{
  DFS_LOCK (&self->lock);
  return self->last != NULL ? dfs_job_ref (self->last) : NULL;
}

static DfsJob *
find_our_exec (DfsJobs *self, const char *id)
{
  DFS_ASSERT_LOCKED (&self->lock);
  for (guint i = 0; i < self->ours->len; i++)
    {
      DfsJob *job = self->ours->pdata[i];
      if (dfs_job_get_traits (job)->is_exec && g_str_equal (dfs_job_get_id (job), id))
        return job;
    }
  return NULL;
}

static DfsJob *
ref_our_exec (DfsJobs *self, const char *id)
{
  DFS_LOCK (&self->lock);
  DfsJob *job = find_our_exec (self, id);
  return job != NULL ? dfs_job_ref (job) : NULL;
}

gboolean
dfs_jobs_signal (DfsJobs *self, const char *which, int number, GCancellable *cancellable,
                 GError **error)
{
  for (gboolean was_ours = FALSE;; was_ours = TRUE)
    {
      g_autoptr (DfsJob) ours = ref_our_exec (self, which);
      if (was_ours && ours == NULL)
        return TRUE;
      if (ours != NULL && number != 0 && !dfs_job_was_sent (ours))
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Try again once it runs",
                         "Job %s has not begun", which);
      g_autoptr (GError) failure = NULL;
      if (dfs_runner_signal (self->runner, which, number, cancellable, &failure))
        break;
      if (ours == NULL || !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        return dfs_propagate (error, &failure);
      /* The request that starts it has not arrived yet, or it has just ended. */
      if (!dfs_sleep (START_PAUSE, cancellable, error))
        return FALSE;
    }
  DFS_LOCK (&self->lock);
  self->next_passive_at = 0;
  self->expired_at = dfs_monotonic_time ();
  return TRUE;
}

/* Reports the started jobs of @now that were not known to have ended. */
static void
report_ends (DfsJobs *self, GPtrArray *before, GPtrArray *now)
{
  g_autoptr (GHashTable) known = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < before->len; i++)
    if (((DfsStarted *) before->pdata[i])->status != DFS_STARTED_RUNNING)
      g_hash_table_add (known, ((DfsStarted *) before->pdata[i])->id);
  for (guint i = 0; i < now->len; i++)
    {
      const DfsStarted *job = now->pdata[i];
      if (job->name == NULL || job->status == DFS_STARTED_RUNNING
          || g_hash_table_contains (known, job->id))
        continue;
      g_mutex_lock (&self->lock);
      gboolean watched = g_hash_table_remove (self->watched, job->id);
      g_mutex_unlock (&self->lock);
      self->on_end (job, watched, self->data);
    }
}

/* Releases the lock during the request. */
static gboolean
fetch_list (DfsJobs *self, DfsDeliveryMode mode, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (GPtrArray) before = g_ptr_array_ref (self->started);
  gint64 asked_at = dfs_monotonic_time ();
  g_hash_table_remove_all (self->gone);
  dfs_single_flight_begin (&self->listing);
  g_autoptr (GPtrArray) jobs = dfs_runner_list (self->runner, mode, cancellable, &failure);
  if (jobs != NULL)
    report_ends (self, before, jobs);
  dfs_single_flight_end (&self->listing, mode == DFS_DELIVERY_ACTIVE ? failure : NULL);
  self->next_passive_at = dfs_monotonic_time () + DFS_LIST_LIFETIME;
  if (jobs == NULL)
    return dfs_propagate (error, &failure);

  g_ptr_array_unref (self->started);
  g_clear_pointer (&self->others, g_ptr_array_unref);
  self->started = new_list ();
  self->others = new_list ();
  for (guint i = 0; i < jobs->len; i++)
    {
      DfsStarted *job = jobs->pdata[i];
      if (!g_hash_table_contains (self->gone, job->id) && find_our_exec (self, job->id) == NULL)
        g_ptr_array_add (job->name != NULL ? self->started : self->others, dfs_started_ref (job));
    }
  self->asked_at = asked_at;
  self->answered_at = dfs_monotonic_time ();
  return TRUE;
}

GPtrArray *
dfs_jobs_list_started (DfsJobs *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (!dfs_single_flight_wait (&self->listing, DFS_FOREVER, cancellable, error))
    return NULL;
  gint64 lifetime = dfs_gate_quota_is_short (self->gate) ? LOW_QUOTA_LIFETIME : LIFETIME;
  gboolean fresh =
      self->asked_at > self->expired_at && dfs_monotonic_time () < self->answered_at + lifetime;
  if (!fresh
      && (!dfs_may_wait (cancellable, error)
          || !fetch_list (self, DFS_DELIVERY_ACTIVE, cancellable, error)))
    return NULL;
  return g_ptr_array_ref (self->started);
}

/* Only another process can have other execs, so the sandbox is asked once, and again only while
 * some of them run. */
static gboolean
must_ask (DfsJobs *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return (self->others == NULL || self->others->len > 0)
         && dfs_monotonic_time () >= self->next_passive_at
         && dfs_lifecycle_get_state (self->lifecycle) == DFS_STATE_RUNNING;
}

GPtrArray *
dfs_jobs_list_execs (DfsJobs *self, gboolean may_ask, GCancellable *cancellable, GError **error)
{
  if (may_ask && cancellable != DFS_NO_WAIT)
    {
      g_autoptr (DfsLinkedCancellable) stop =
          dfs_linked_cancellable_new (cancellable, NULL, PASSIVE_TIMEOUT);
      GCancellable *soon = dfs_linked_cancellable_get (stop);
      DFS_LOCK (&self->lock);
      if (must_ask (self) && dfs_single_flight_wait (&self->listing, DFS_FOREVER, soon, NULL)
          && must_ask (self))
        fetch_list (self, DFS_DELIVERY_PASSIVE, soon, NULL);
    }

  DFS_LOCK (&self->lock);
  if (may_ask && must_ask (self) && !dfs_may_wait (cancellable, error))
    return NULL;
  GPtrArray *jobs = new_list ();
  for (guint i = 0; self->others != NULL && i < self->others->len; i++)
    g_ptr_array_add (jobs, dfs_started_ref (self->others->pdata[i]));
  for (guint i = 0; i < self->ours->len; i++)
    if (dfs_job_was_sent (self->ours->pdata[i])
        && dfs_job_get_traits (self->ours->pdata[i])->is_exec)
      g_ptr_array_add (jobs, dfs_started_new_for_exec (self->ours->pdata[i]));
  return jobs;
}
