#include "pool/sandbox/jobs.h"

#include "base/single-flight.h"
#include "pool/fetcher.h"

#define LIST_TIMEOUT DFS_SECONDS (3)
#define START_PAUSE DFS_MILLISECONDS (100)

struct DfsJobs
{
  DfsRunner *runner;
  DfsLifecycle *lifecycle;

  GMutex lock; /* for all that follows */
  GCond dismissed;
  GPtrArray *ours; /* of DfsJob: under way through this mount */
  DfsJob *last;
  GPtrArray *others; /* of DfsJobInfo; NULL until the sandbox has been asked */
  DfsSingleFlight listing;
  gint64 next_list_at;
};

DfsJobs *
dfs_jobs_new (DfsRemote *remote)
{
  DfsJobs *self = g_new0 (DfsJobs, 1);
  self->runner = dfs_runner_new (remote);
  self->lifecycle = dfs_gate_get_lifecycle (dfs_remote_get_gate (remote));
  self->ours = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_job_unref);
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
  g_ptr_array_unref (self->ours);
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
  DFS_LOCK (&self->lock);
  DfsJobKind kind = dfs_job_get_kind (job);
  if (kind == DFS_JOB_STARTED || kind == DFS_JOB_CONNECTION)
    return TRUE;
  if (kind == DFS_JOB_EXEC)
    {
      g_clear_pointer (&self->last, dfs_job_unref);
      self->last = dfs_job_ref (job);
    }
  if (!dfs_lifecycle_begin_job (self->lifecycle, dfs_job_get_id (job), error))
    return FALSE;
  g_ptr_array_add (self->ours, dfs_job_ref (job));
  return TRUE;
}

static void
forget_others (DfsJobs *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  g_clear_pointer (&self->others, g_ptr_array_unref);
  self->next_list_at = 0;
}

void
dfs_jobs_forget_others (DfsJobs *self)
{
  DFS_LOCK (&self->lock);
  forget_others (self);
}

void
dfs_jobs_assume_no_others (DfsJobs *self)
{
  DFS_LOCK (&self->lock);
  forget_others (self);
  self->others = g_ptr_array_new ();
}

void
dfs_jobs_dismiss (DfsJobs *self, DfsJob *job, gboolean stray)
{
  DFS_LOCK (&self->lock);
  if (g_ptr_array_remove (self->ours, job))
    dfs_lifecycle_end_job (self->lifecycle, dfs_job_get_id (job));
  if (stray && dfs_job_get_kind (job) == DFS_JOB_EXEC)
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

static gboolean
job_has_id (gconstpointer job, gconstpointer id)
{
  return !dfs_job_is_tied ((DfsJob *) job) && g_str_equal (dfs_job_get_id ((DfsJob *) job), id);
}

static gboolean
is_ours (DfsJobs *self, const char *id)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return g_ptr_array_find_with_equal_func (self->ours, id, job_has_id, NULL);
}

static gboolean
is_still_ours (DfsJobs *self, const char *id)
{
  DFS_LOCK (&self->lock);
  return is_ours (self, id);
}

static gboolean
kill_job (DfsJobs *self, const char *id, GCancellable *cancellable, GError **error)
{
  for (;;)
    {
      gboolean ours = is_still_ours (self, id);
      g_autoptr (GError) failure = NULL;
      if (dfs_runner_kill (self->runner, id, cancellable, &failure))
        return TRUE;
      if (!ours || !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        return dfs_propagate (error, &failure);
      /* The request that starts it has not arrived yet, or it has just ended. */
      if (!dfs_sleep (START_PAUSE, cancellable, error))
        return FALSE;
      if (!is_still_ours (self, id))
        return TRUE;
    }
}

gboolean
dfs_jobs_kill (DfsJobs *self, const char *id, GCancellable *cancellable, GError **error)
{
  if (!kill_job (self, id, cancellable, error))
    return FALSE;
  DFS_LOCK (&self->lock);
  self->next_list_at = 0;
  return TRUE;
}

/* Only an earlier mount can have left jobs, so the sandbox is asked once, and again only while
 * some of them run. */
static gboolean
must_ask (DfsJobs *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return (self->others == NULL || self->others->len > 0)
         && dfs_monotonic_time () >= self->next_list_at
         && dfs_lifecycle_get_state (self->lifecycle) == DFS_STATE_RUNNING;
}

static void
list_others (DfsJobs *self, GCancellable *cancellable)
{
  dfs_single_flight_begin (&self->listing);
  DfsLinkedCancellable *stop = dfs_linked_cancellable_new (cancellable, NULL, LIST_TIMEOUT);
  GPtrArray *jobs = dfs_runner_list (self->runner, dfs_linked_cancellable_get (stop), NULL);
  dfs_linked_cancellable_free (stop);
  dfs_single_flight_end (&self->listing, NULL);
  self->next_list_at = dfs_monotonic_time () + DFS_LIST_LIFETIME;
  if (jobs == NULL)
    return;
  for (guint i = jobs->len; i > 0; i--)
    if (is_ours (self, ((DfsJobInfo *) jobs->pdata[i - 1])->id))
      g_ptr_array_remove_index (jobs, i - 1);
  g_clear_pointer (&self->others, g_ptr_array_unref);
  self->others = jobs;
}

GPtrArray *
dfs_jobs_list (DfsJobs *self, gboolean may_ask, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (may_ask && must_ask (self))
    {
      if (!dfs_may_wait (cancellable, error)
          || !dfs_single_flight_wait (&self->listing, DFS_FOREVER, cancellable, error))
        return NULL;
      if (must_ask (self))
        list_others (self, cancellable);
    }

  GPtrArray *jobs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_job_info_free);
  for (guint i = 0; self->others != NULL && i < self->others->len; i++)
    {
      const DfsJobInfo *other = self->others->pdata[i];
      DfsJobInfo copy = { g_strdup (other->id), g_strdup (other->command), other->started };
      g_ptr_array_add (jobs, g_memdup2 (&copy, sizeof copy));
    }
  for (guint i = 0; i < self->ours->len; i++)
    if (dfs_job_was_sent (self->ours->pdata[i]) && !dfs_job_is_tied (self->ours->pdata[i]))
      g_ptr_array_add (jobs, dfs_job_dup_info (self->ours->pdata[i]));
  return jobs;
}
