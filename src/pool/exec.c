/* Running a job in a sandbox: the barrier before it, and Ctrl-C. */
#include "pool/member.h"

#define ABORT_PATIENCE DFS_SECONDS (3)

typedef struct
{
  DfsSandbox *sandbox;
  DfsJob *job;
} Abort;

static void
run_abort (gpointer data, GCancellable *cancellable)
{
  g_autofree Abort *task = data;
  g_autoptr (DfsSandbox) self = task->sandbox;
  g_autoptr (DfsJob) job = task->job;
  DfsJobs *jobs = dfs_sandbox_get_jobs (self);
  gboolean ended = dfs_runner_abort (dfs_jobs_get_runner (jobs), job, cancellable, NULL);
  dfs_sandbox_expire_cache (self);
  dfs_jobs_dismiss (jobs, job, !ended);
}

/* Ctrl-C returns soon even during an outage, and the request keeps trying. */
static void
abort_job (DfsSandbox *self, DfsJob *job)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  Abort *task = g_new (Abort, 1);
  *task = (Abort){ dfs_sandbox_ref (self), dfs_job_ref (job) };
  if (!dfs_task_group_spawn (context->chores, run_abort, task, NULL))
    run_abort (task, context->closing);
  dfs_jobs_wait_dismissed (dfs_sandbox_get_jobs (self), job, ABORT_PATIENCE);
}

static void
note_progress (gpointer sandbox)
{
  dfs_sandbox_expire_cache (sandbox);
}

static gboolean
run_job (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  gboolean mounted = dfs_sandbox_get_context (self)->cache_options != NULL;
  g_autoptr (DfsCache) cache = mounted ? dfs_sandbox_ref_cache (self, NULL) : NULL;
  if (cache != NULL)
    dfs_cache_bar_leases (cache, TRUE);
  gboolean ok = dfs_runner_run (dfs_jobs_get_runner (dfs_sandbox_get_jobs (self)), job,
                                note_progress, self, cancellable, error);
  if (cache != NULL)
    dfs_cache_bar_leases (cache, FALSE);
  return ok;
}

gboolean
dfs_sandbox_run (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  DfsJobs *jobs = dfs_sandbox_get_jobs (self);
  g_autoptr (DfsStop) stop = dfs_stop_new (cancellable, context->detach_jobs, DFS_FOREVER);
  GCancellable *either = dfs_stop_get (stop);
  g_autoptr (GError) failure = NULL;
  gboolean ok =
      dfs_jobs_admit (jobs, job, &failure) && dfs_sandbox_wait_ready (self, either, &failure)
      && dfs_sandbox_sync (self, either, &failure) && run_job (self, job, either, &failure);
  dfs_job_close (job);

  gboolean stray = !ok && dfs_job_was_sent (job);
  gboolean detached = g_cancellable_is_cancelled (context->detach_jobs);
  if (stray)
    dfs_sandbox_expire_cache (self);
  if (stray && !detached && dfs_error_is_cancelled (failure))
    abort_job (self, job);
  else
    dfs_jobs_dismiss (jobs, job, stray);

  if (ok)
    return TRUE;
  if (detached)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Look for the job in info",
                     "Pool %s was unmounted or reloaded; job %s %s", context->name,
                     dfs_job_get_id (job), stray ? "may be running on" : "did not run");
  return dfs_context_fail (context, dfs_sandbox_get_name (self), &failure, error);
}

DfsJob *
dfs_sandbox_ref_last_job (DfsSandbox *self)
{
  return dfs_jobs_ref_last (dfs_sandbox_get_jobs (self));
}

gboolean
dfs_sandbox_kill (DfsSandbox *self, const char *job_id, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!dfs_sandbox_wait_ready (self, cancellable, &failure)
      || !dfs_jobs_kill (dfs_sandbox_get_jobs (self), job_id, cancellable, &failure))
    return dfs_context_fail (dfs_sandbox_get_context (self), dfs_sandbox_get_name (self), &failure,
                             error);
  dfs_sandbox_expire_cache (self);
  return TRUE;
}
