#include "pool/started-jobs.h"

#include "pool/audit/log.h"
#include "pool/sandbox/sandbox-private.h"

enum
{
  WAITER_DIGITS = 16,
};

typedef struct
{
  DfsSandbox *sandbox;
  DfsStarted *job;
  char *waiter;
} Dismissal;

static DfsRunner *
runner_of (DfsSandbox *self)
{
  return dfs_jobs_get_runner (dfs_sandbox_get_jobs (self));
}

GPtrArray *
dfs_sandbox_list_started (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  gboolean ready =
      dfs_sandbox_peek_state (self) == DFS_STATE_RUNNING
      || (dfs_may_wait (cancellable, error) && dfs_sandbox_wait_ready (self, cancellable, error));
  return ready ? dfs_jobs_list_started (dfs_sandbox_get_jobs (self), cancellable, error) : NULL;
}

static char *
suggest_jobs (GPtrArray *jobs)
{
  enum
  {
    MAX_NAMES = 20
  };
  if (jobs->len == 0)
    return g_strdup ("The sandbox has no started jobs, so start one first");
  GString *text = g_string_new ("Use one of:");
  for (guint i = 0; i < MIN (jobs->len, MAX_NAMES); i++)
    g_string_append_printf (text, "%s %s", i > 0 ? "," : "", ((DfsStarted *) jobs->pdata[i])->name);
  if (jobs->len > MAX_NAMES)
    g_string_append_printf (text, ", or the %u others in {jobs}", jobs->len - MAX_NAMES);
  return g_string_free (text, FALSE);
}

DfsStarted *
dfs_sandbox_find_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                          GError **error)
{
  g_autoptr (GPtrArray) jobs = dfs_sandbox_list_started (self, cancellable, error);
  if (jobs == NULL)
    return NULL;
  for (guint i = 0; i < jobs->len; i++)
    {
      DfsStarted *job = jobs->pdata[i];
      if (g_str_equal (job->name, name))
        return dfs_started_ref (job);
    }
  g_autofree char *remedy = suggest_jobs (jobs);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, remedy, "There is no job '%.100s'", name);
  return NULL;
}

DfsStarted *
dfs_sandbox_look_at_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                             GError **error)
{
  dfs_jobs_expire (dfs_sandbox_get_jobs (self), FALSE);
  return dfs_sandbox_find_started (self, name, cancellable, error);
}

GBytes *
dfs_sandbox_read_started (DfsSandbox *self, const DfsStarted *job, DfsStream stream,
                          guint64 *inout_offset, gsize size, GCancellable *cancellable,
                          GError **error)
{
  return dfs_may_wait (cancellable, error) ? dfs_started_read (
             runner_of (self), job, stream, inout_offset, size, cancellable, error)
                                           : NULL;
}

static void
dismiss_waiter (gpointer data, GCancellable *cancellable)
{
  g_autofree Dismissal *task = data;
  g_autoptr (DfsSandbox) self = task->sandbox;
  g_autoptr (DfsStarted) job = task->job;
  g_autofree char *waiter = task->waiter;
  if (!g_cancellable_is_cancelled (cancellable))
    dfs_started_dismiss_waiter (runner_of (self), job, waiter, cancellable);
}

/* If this is cancelled, a request in the background ends the wait in the sandbox. */
static gboolean
wait_for (DfsSandbox *self, DfsStarted *job, GCancellable *cancellable, GError **error)
{
  g_autofree char *waiter = dfs_random_id (WAITER_DIGITS);
  dfs_jobs_watch (dfs_sandbox_get_jobs (self), job->id);
  if (dfs_started_wait (runner_of (self), job, waiter, cancellable, error))
    return TRUE;
  if (!g_cancellable_is_cancelled (cancellable))
    return FALSE;
  Dismissal *task = g_new (Dismissal, 1);
  *task = (Dismissal){ dfs_sandbox_ref (self), dfs_started_ref (job), g_steal_pointer (&waiter) };
  if (!dfs_task_group_spawn (dfs_sandbox_get_context (self)->graceful_tasks, dismiss_waiter, task,
                             NULL))
    dismiss_waiter (task, cancellable);
  return FALSE;
}

DfsStarted *
dfs_sandbox_wait_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                          GError **error)
{
  g_autoptr (DfsStarted) job = dfs_sandbox_look_at_started (self, name, cancellable, error);
  while (job != NULL && job->status == DFS_STARTED_RUNNING)
    {
      g_autoptr (DfsStarted) before = g_steal_pointer (&job);
      if (wait_for (self, before, cancellable, error))
        job = dfs_sandbox_look_at_started (self, name, cancellable, error);
      if (job != NULL && !g_str_equal (job->id, before->id))
        {
          dfs_fail (error, DFS_ERROR_NOT_FOUND, "See {jobs} for what is there",
                    "Job %s has been removed", name);
          return NULL;
        }
    }
  return g_steal_pointer (&job);
}

static void
audit_kill (DfsSandbox *self, const char *which, int number)
{
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, dfs_job_id_is_valid (which) ? "id" : "name", which);
  if (number != 0)
    dfs_json_set_int (members, "signal", number);
  dfs_audit (dfs_sandbox_get_provider (self), dfs_sandbox_get_name (self), DFS_AUDIT_ACTIONS,
             "kill", members, NULL);
}

gboolean
dfs_sandbox_remove_started (DfsSandbox *self, const DfsStarted *job, GCancellable *cancellable,
                            GError **error)
{
  gboolean removed = dfs_started_remove (runner_of (self), job, cancellable, error);
  if (removed)
    dfs_jobs_forget (dfs_sandbox_get_jobs (self), job);
  else
    dfs_jobs_expire (dfs_sandbox_get_jobs (self), FALSE);
  if (removed && job->status == DFS_STARTED_RUNNING)
    audit_kill (self, job->name, 0);
  dfs_sandbox_expire_cache (self);
  return removed;
}

gboolean
dfs_sandbox_signal (DfsSandbox *self, const char *which, int number, GCancellable *cancellable,
                    GError **error)
{
  g_autoptr (GError) failure = NULL;
  /* A job that has not been sent must be refused at once, so only its request waits. */
  if ((number != 0 || dfs_sandbox_wait_ready (self, cancellable, &failure))
      && dfs_jobs_signal (dfs_sandbox_get_jobs (self), which, number, cancellable, &failure))
    {
      audit_kill (self, which, number);
      dfs_sandbox_expire_cache (self);
      return TRUE;
    }
  /* This error names the jobs that there are. */
  g_autoptr (GError) unknown = NULL;
  g_autoptr (DfsStarted) job =
      dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
          ? dfs_sandbox_look_at_started (self, which, cancellable, &unknown)
          : NULL;
  return dfs_context_fail (dfs_sandbox_get_context (self), dfs_sandbox_get_name (self),
                           unknown != NULL ? &unknown : &failure, error);
}

gboolean
dfs_sandbox_kill (DfsSandbox *self, const char *which, GCancellable *cancellable, GError **error)
{
  return dfs_sandbox_signal (self, which, 0, cancellable, error);
}
