#include "pool/started-jobs.h"

#include "job/list.h"
#include "pool/sandbox/sandbox-private.h"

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
  return ready ? dfs_started_jobs_cache_list (dfs_sandbox_get_started_jobs_cache (self),
                                              cancellable, error)
               : NULL;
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

static DfsStarted *
find (DfsSandbox *self, const char *which, gboolean or_id, GCancellable *cancellable,
      GError **error)
{
  g_autoptr (GPtrArray) jobs = dfs_sandbox_list_started (self, cancellable, error);
  if (jobs == NULL)
    return NULL;
  for (guint i = 0; i < jobs->len; i++)
    {
      DfsStarted *job = jobs->pdata[i];
      if (g_str_equal (job->name, which) || (or_id && g_str_equal (job->id, which)))
        return dfs_started_ref (job);
    }
  g_autofree char *remedy = suggest_jobs (jobs);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, remedy, "There is no job '%.100s'", which);
  return NULL;
}

DfsStarted *
dfs_sandbox_find_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                          GError **error)
{
  return find (self, name, FALSE, cancellable, error);
}

DfsStarted *
dfs_sandbox_look_at_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                             GError **error)
{
  dfs_started_jobs_cache_expire (dfs_sandbox_get_started_jobs_cache (self));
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

DfsStarted *
dfs_sandbox_wait_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                          GError **error)
{
  g_autoptr (DfsStarted) job = dfs_sandbox_look_at_started (self, name, cancellable, error);
  while (job != NULL && job->status == DFS_STARTED_RUNNING)
    {
      g_autoptr (DfsStarted) before = g_steal_pointer (&job);
      if (dfs_started_wait (runner_of (self), before, cancellable, error))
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

/* Returns @ok. */
static gboolean
note_ended (DfsSandbox *self, gboolean ok)
{
  dfs_started_jobs_cache_expire (dfs_sandbox_get_started_jobs_cache (self));
  dfs_sandbox_expire_cache (self);
  return ok;
}

gboolean
dfs_sandbox_remove_started (DfsSandbox *self, const DfsStarted *job, GCancellable *cancellable,
                            GError **error)
{
  return note_ended (self, dfs_started_remove (runner_of (self), job, cancellable, error));
}

static gboolean
kill_job (DfsSandbox *self, const char *which, GCancellable *cancellable, GError **error)
{
  if (!dfs_sandbox_wait_ready (self, cancellable, error))
    return FALSE;
  if (dfs_job_id_is_valid (which))
    {
      g_autoptr (GError) failure = NULL;
      if (dfs_jobs_kill (dfs_sandbox_get_jobs (self), which, cancellable, &failure))
        return TRUE;
      if (!dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        return dfs_propagate (error, &failure);
    }
  dfs_started_jobs_cache_expire (dfs_sandbox_get_started_jobs_cache (self));
  g_autoptr (DfsStarted) job = find (self, which, TRUE, cancellable, error);
  return job != NULL && dfs_started_kill (runner_of (self), job, cancellable, error);
}

gboolean
dfs_sandbox_kill (DfsSandbox *self, const char *which, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (kill_job (self, which, cancellable, &failure))
    return note_ended (self, TRUE);
  return dfs_context_fail (dfs_sandbox_get_context (self), dfs_sandbox_get_name (self), &failure,
                           error);
}
