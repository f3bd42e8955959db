/* A sandbox's jobs: the barrier around each, Ctrl-C, and the list that info shows. */
#include "pool/private.h"

#define ABORT_PATIENCE DFS_SECONDS (3)
#define LIST_PATIENCE DFS_SECONDS (3)
#define START_PAUSE DFS_MILLISECONDS (100)

typedef struct
{
  DfsSandbox *sandbox;
  DfsJob *job;
} Abort;

static gboolean
admit (DfsSandbox *self, DfsJob *job, GError **error)
{
  DFS_LOCK (&self->lock);
  g_clear_pointer (&self->last_job, dfs_job_unref);
  self->last_job = dfs_job_ref (job);
  if (self->pausing)
    return dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is pausing",
                     dfs_sandbox_get_name (self));
  g_ptr_array_add (self->jobs, dfs_job_ref (job));
  return TRUE;
}

/* @stray: it may be running on, and info should look for it */
static void
dismiss (DfsSandbox *self, DfsJob *job, gboolean stray)
{
  DFS_LOCK (&self->lock);
  g_ptr_array_remove (self->jobs, job);
  if (stray)
    {
      g_clear_pointer (&self->other_jobs, g_ptr_array_unref);
      self->next_job_list = 0;
    }
  g_cond_broadcast (&self->changed);
}

static void
run_abort (gpointer data, GCancellable *cancellable)
{
  g_autofree Abort *task = data;
  g_autoptr (DfsSandbox) self = task->sandbox;
  g_autoptr (DfsJob) job = task->job;
  gboolean ended = dfs_runner_abort (self->runner, job, cancellable, NULL);
  dfs_sandbox_expire_cache (self);
  dismiss (self, job, !ended);
}

/* Ctrl-C returns soon even during an outage, and the request keeps trying. */
static void
abort_job (DfsSandbox *self, DfsJob *job)
{
  Abort *task = g_new (Abort, 1);
  *task = (Abort){ dfs_sandbox_ref (self), dfs_job_ref (job) };
  if (!dfs_task_group_spawn (self->pool->chores, run_abort, task, NULL))
    run_abort (task, self->pool->closing);

  gint64 deadline = g_get_monotonic_time () + ABORT_PATIENCE;
  DFS_LOCK (&self->lock);
  while (g_ptr_array_find (self->jobs, job, NULL) && g_get_monotonic_time () < deadline)
    g_cond_wait_until (&self->changed, &self->lock, deadline);
}

static void
note_progress (gpointer sandbox)
{
  dfs_sandbox_expire_cache (sandbox);
}

gboolean
dfs_sandbox_run (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsStop) stop = dfs_stop_new (cancellable, self->pool->detach_jobs, DFS_FOREVER);
  GCancellable *either = dfs_stop_get (stop);
  g_autoptr (GError) failure = NULL;
  gboolean ok = admit (self, job, &failure) && dfs_sandbox_wait_ready (self, either, &failure)
                && dfs_sandbox_sync (self, either, &failure)
                && dfs_runner_run (self->runner, job, note_progress, self, either, &failure);
  dfs_job_close (job);

  gboolean stray = !ok && dfs_job_was_sent (job);
  gboolean detached = g_cancellable_is_cancelled (self->pool->detach_jobs);
  if (stray)
    dfs_sandbox_expire_cache (self);
  if (stray && !detached && dfs_error_is_cancelled (failure))
    abort_job (self, job);
  else
    dismiss (self, job, stray);

  if (ok)
    return TRUE;
  if (detached)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Look for the job in info",
                     "Pool %s was unmounted or reloaded; job %s %s", dfs_pool_get_name (self->pool),
                     dfs_job_get_id (job), stray ? "may be running on" : "did not run");
  return dfs_pool_fail (self->pool, dfs_sandbox_get_name (self), &failure, error);
}

DfsJob *
dfs_sandbox_ref_last_job (DfsSandbox *self)
{
  DFS_LOCK (&self->lock);
  return self->last_job != NULL ? dfs_job_ref (self->last_job) : NULL;
}

static gboolean
job_has_id (gconstpointer job, gconstpointer id)
{
  return g_str_equal (dfs_job_get_id ((DfsJob *) job), id);
}

static gboolean
is_ours (DfsSandbox *self, const char *id)
{
  return g_ptr_array_find_with_equal_func (self->jobs, id, job_has_id, NULL);
}

static gboolean
is_still_ours (DfsSandbox *self, const char *id)
{
  DFS_LOCK (&self->lock);
  return is_ours (self, id);
}

static gboolean
kill_job (DfsSandbox *self, const char *id, GCancellable *cancellable, GError **error)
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
dfs_sandbox_kill (DfsSandbox *self, const char *job_id, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!dfs_sandbox_wait_ready (self, cancellable, &failure)
      || !kill_job (self, job_id, cancellable, &failure))
    return dfs_pool_fail (self->pool, dfs_sandbox_get_name (self), &failure, error);
  dfs_sandbox_expire_cache (self);
  DFS_LOCK (&self->lock);
  self->next_job_list = 0;
  return TRUE;
}

/* Only an earlier mount can have left jobs, so the sandbox is asked once, and again only while
 * some of them run. */
static gboolean
must_ask (DfsSandbox *self)
{
  DFS_LOCK (&self->lock);
  return (self->other_jobs == NULL || self->other_jobs->len > 0) && !self->starting
         && g_get_monotonic_time () >= self->next_job_list
         && dfs_gate_get_state (self->gate) == DFS_STATE_RUNNING;
}

static void
ask_for_jobs (DfsSandbox *self, GCancellable *cancellable)
{
  g_autoptr (DfsStop) stop = dfs_stop_new (cancellable, NULL, LIST_PATIENCE);
  GPtrArray *jobs = dfs_runner_list (self->runner, dfs_stop_get (stop), NULL);
  DFS_LOCK (&self->lock);
  self->next_job_list = g_get_monotonic_time () + DFS_LIST_LIFETIME;
  if (jobs == NULL)
    return;
  for (guint i = jobs->len; i > 0; i--)
    if (is_ours (self, ((DfsJobInfo *) jobs->pdata[i - 1])->id))
      g_ptr_array_remove_index (jobs, i - 1);
  g_clear_pointer (&self->other_jobs, g_ptr_array_unref);
  self->other_jobs = jobs;
}

GPtrArray *
dfs_sandbox_list_jobs (DfsSandbox *self, gboolean may_ask, GCancellable *cancellable,
                       GError **error)
{
  if (may_ask && must_ask (self))
    {
      if (!dfs_may_wait (cancellable, error))
        return NULL;
      ask_for_jobs (self, cancellable);
    }

  GPtrArray *jobs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_job_info_free);
  DFS_LOCK (&self->lock);
  for (guint i = 0; self->other_jobs != NULL && i < self->other_jobs->len; i++)
    {
      const DfsJobInfo *other = self->other_jobs->pdata[i];
      DfsJobInfo copy = { g_strdup (other->id), g_strdup (other->command), other->started };
      g_ptr_array_add (jobs, g_memdup2 (&copy, sizeof copy));
    }
  for (guint i = 0; i < self->jobs->len; i++)
    if (dfs_job_was_sent (self->jobs->pdata[i]))
      g_ptr_array_add (jobs, dfs_job_dup_info (self->jobs->pdata[i]));
  return jobs;
}
