/* Running a job in a sandbox: the barrier before it, and Ctrl-C. */
#include "pool/audit/line.h"
#include "pool/audit/log.h"
#include "pool/sandbox/network.h"
#include "pool/sandbox/sandbox-private.h"

#define ABORT_TIMEOUT DFS_SECONDS (3)

typedef struct
{
  DfsSandbox *sandbox;
  DfsJob *job;
} Abort;

/* What a connection makes its server do is like anyone else's change. */
static void
note_effects (DfsSandbox *self, DfsJob *job)
{
  if (!dfs_job_get_traits (job)->is_command)
    return;
  dfs_jobs_expire (dfs_sandbox_get_jobs (self), FALSE);
  dfs_sandbox_expire_cache (self);
}

static void
run_abort (gpointer data, GCancellable *cancellable)
{
  g_autofree Abort *task = data;
  g_autoptr (DfsSandbox) self = task->sandbox;
  g_autoptr (DfsJob) job = task->job;
  DfsJobs *jobs = dfs_sandbox_get_jobs (self);
  gboolean ended = dfs_runner_abort (dfs_jobs_get_runner (jobs), job, cancellable, NULL);
  note_effects (self, job);
  dfs_jobs_dismiss (jobs, job, !ended);
}

/* Ctrl-C returns soon even during an outage, and the request keeps trying. */
static void
abort_job (DfsSandbox *self, DfsJob *job)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  Abort *task = g_new (Abort, 1);
  *task = (Abort){ dfs_sandbox_ref (self), dfs_job_ref (job) };
  if (!dfs_task_group_spawn (context->graceful_tasks, run_abort, task, NULL))
    run_abort (task, context->closing);
  dfs_jobs_wait_dismissed (dfs_sandbox_get_jobs (self), job, ABORT_TIMEOUT);
}

static void
note_progress (gpointer sandbox)
{
  dfs_sandbox_expire_cache (sandbox);
}

static gboolean
run_job (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  gboolean is_exec = dfs_job_get_traits (job)->is_exec;
  gboolean mounted = dfs_sandbox_get_context (self)->cache_options != NULL;
  g_autoptr (DfsCache) cache = mounted && is_exec ? dfs_sandbox_ref_cache (self, NULL) : NULL;
  if (cache != NULL)
    dfs_cache_bar_leases (cache, TRUE);
  gboolean ok = dfs_runner_run (dfs_jobs_get_runner (dfs_sandbox_get_jobs (self)), job,
                                is_exec ? note_progress : NULL, self, cancellable, error);
  if (cache != NULL)
    dfs_cache_bar_leases (cache, FALSE);
  if (ok && !is_exec)
    note_effects (self, job);
  return ok;
}

static gboolean
run_in_time (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  double timeout = dfs_job_get_spec (job)->timeout;
  if (!dfs_job_get_traits (job)->tied || timeout == 0)
    return run_job (self, job, cancellable, error);
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_SECONDS (timeout));
  g_autoptr (GError) failure = NULL;
  if (run_job (self, job, dfs_linked_cancellable_get (stop), &failure))
    return TRUE;
  if (!dfs_error_is_cancelled (failure) || g_cancellable_is_cancelled (cancellable))
    return dfs_propagate (error, &failure);
  abort_job (self, job);
  dfs_job_end (job, &(DfsJobResult){ .exit_code = DFS_EXIT_TIMED_OUT, .timed_out = TRUE });
  return TRUE;
}

/* Keeps other processes from pausing the sandbox, as dfs_jobs_admit() does for this one. */
static gboolean
exclude_pauses (DfsSandbox *self, DfsJob *job, DfsFileLock *out_lock, GCancellable *cancellable,
                GError **error)
{
  return !dfs_job_get_traits (job)->bars_pause
         || dfs_file_lock_take (out_lock, dfs_sandbox_get_provider (self),
                                dfs_sandbox_get_name (self), DFS_LOCK_JOBS, LOCK_SH,
                                DFS_OPERATION_TIMEOUT, cancellable, error);
}

static json_object *
describe_job (DfsJob *job)
{
  const DfsJobSpec *spec = dfs_job_get_spec (job);
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "id", dfs_job_get_id (job));
  if (spec->name != NULL)
    dfs_json_set_string (members, "name", spec->name);
  dfs_json_set_string (members, "command", spec->command);
  if (spec->cwd != NULL)
    dfs_json_set_string (members, "cwd", spec->cwd);
  return members;
}

static void
audit_job (DfsSandbox *self, const char *event, json_object *members, const GError *failure)
{
  dfs_audit (dfs_sandbox_get_provider (self), dfs_sandbox_get_name (self), DFS_AUDIT_ACTIONS, event,
             members, failure);
}

/* The first event stands alone if this process is killed before the command ends. */
static gboolean
run_audited (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **failure)
{
  const DfsJobTraits *traits = dfs_job_get_traits (job);
  if (traits->event == NULL || dfs_job_get_spec (job)->internal)
    return run_in_time (self, job, cancellable, failure);
  audit_job (self, DFS_AUDIT_BEGIN, describe_job (job), NULL);
  gint64 began = dfs_monotonic_time ();
  gboolean ok = run_in_time (self, job, cancellable, failure);

  json_object *members = describe_job (job);
  DfsJobResult result;
  if (!traits->detached && dfs_job_get_result (job, &result))
    {
      dfs_json_set_int (members, "exit_code", result.exit_code);
      if (result.timed_out)
        dfs_json_set_bool (members, "timed_out", TRUE);
    }
  if (!traits->detached)
    dfs_json_set_int (members, "duration_ms", (dfs_monotonic_time () - began) / 1000);
  audit_job (self, traits->event, members, *failure);
  return ok;
}

static gboolean
run_with_network (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **failure)
{
  DfsKeeper *held = NULL;
  gboolean ok = dfs_sandbox_begin_network (self, job, &held, cancellable, failure)
                && run_audited (self, job, cancellable, failure);
  if (held != NULL)
    dfs_keeper_release (held, !ok || !dfs_job_get_traits (job)->is_exec);
  return ok;
}

gboolean
dfs_sandbox_run (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  DfsJobs *jobs = dfs_sandbox_get_jobs (self);
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, context->detach_jobs, DFS_FOREVER);
  GCancellable *either = dfs_linked_cancellable_get (stop);
  g_autoptr (GError) failure = NULL;
  g_auto (DfsUse) use = DFS_NO_USE;
  g_auto (DfsFileLock) no_pause = DFS_NO_LOCK;
  gboolean ok =
      dfs_gate_begin_use (dfs_sandbox_get_gate (self), &use, either, &failure)
      && dfs_jobs_admit (jobs, job, &failure)
      && exclude_pauses (self, job, &no_pause, either, &failure)
      && dfs_sandbox_wait_ready (self, either, &failure)
      && (!dfs_job_get_traits (job)->is_command || dfs_sandbox_sync (self, either, &failure))
      && context->drop_inherited (self, either, &failure)
      && run_with_network (self, job, either, &failure);
  dfs_fd_clear (&no_pause);
  dfs_job_close (job);

  gboolean stray = !ok && dfs_job_was_sent (job);
  gboolean detached = g_cancellable_is_cancelled (context->detach_jobs);
  if (stray)
    note_effects (self, job);
  if (stray && (dfs_job_get_traits (job)->tied || (!detached && dfs_error_is_cancelled (failure))))
    abort_job (self, job);
  else
    dfs_jobs_dismiss (jobs, job, stray);

  if (ok)
    return TRUE;
  if (detached && dfs_job_get_traits (job)->tied)
    return dfs_context_fail_closed (context, error);
  if (detached)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Look for the job in {info}, or in {jobs}",
                     "Pool %s was unmounted or reloaded; job %s %s", context->name,
                     dfs_job_get_id (job), stray ? "may be running on" : "did not run");
  return dfs_context_fail (context, dfs_sandbox_get_name (self), &failure, error);
}

gboolean
dfs_sandbox_resize (DfsSandbox *self, DfsJob *job, DfsTerminalSize size, GCancellable *cancellable,
                    GError **error)
{
  return dfs_sandbox_wait_ready (self, cancellable, error)
         && dfs_terminal_resize (dfs_jobs_get_runner (dfs_sandbox_get_jobs (self)), job, size,
                                 cancellable, error);
}

DfsJob *
dfs_sandbox_ref_last_job (DfsSandbox *self)
{
  return dfs_jobs_ref_last (dfs_sandbox_get_jobs (self));
}
