#include "pool/operations/idle.h"

#include "base/report.h"
#include "job/started.h"
#include "pool/operations/operation.h"

#define LEAST_PERIOD DFS_MILLISECONDS (250)
#define LONGEST_PERIOD DFS_SECONDS (15)

enum
{
  LOOKS_PER_LIMIT = 4,
};

static gboolean
has_users_here (DfsSandbox *sandbox)
{
  DfsCacheStatus status = dfs_sandbox_get_cache_status (sandbox);
  return status.pending_changes > 0 || status.open_files > 0;
}

/* Counts the jobs of every process. If the sandbox does not answer, assume that it has some. */
static gboolean
has_jobs (DfsSandbox *sandbox, GCancellable *cancellable)
{
  DfsRunner *runner = dfs_jobs_get_runner (dfs_sandbox_get_jobs (sandbox));
  g_autoptr (GPtrArray) jobs = dfs_runner_list (runner, DFS_DELIVERY_PASSIVE, cancellable, NULL);
  for (guint i = 0; jobs != NULL && i < jobs->len; i++)
    if (((DfsStarted *) jobs->pdata[i])->status == DFS_STARTED_RUNNING)
      return TRUE;
  return jobs == NULL;
}

static gboolean
is_idle_paused (DfsSandbox *sandbox, GCancellable *cancellable G_GNUC_UNUSED)
{
  return dfs_waker_is_idle (dfs_gate_get_waker (dfs_sandbox_get_gate (sandbox)));
}

gboolean
dfs_idle_resume (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  DfsOp op = { .kind = DFS_OP_IDLE_RESUME, .is_needed = is_idle_paused };
  return dfs_operate (sandbox, &op, cancellable, error);
}

/* The caller holds the use lock exclusively. Returns %FALSE to restart the idle timer.
 * There is no barrier: a change that is made meanwhile resumes the sandbox when it is sent. */
static gboolean
pause_unless_busy (DfsSandbox *sandbox, const char *id, GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info = dfs_provider_ask (context->provider, id, cancellable, NULL);
  if (info == NULL)
    return FALSE;
  dfs_lifecycle_observe (dfs_sandbox_get_lifecycle (sandbox), info, asked);
  if (info->state != DFS_STATE_RUNNING)
    return info->state == DFS_STATE_PAUSED || info->state == DFS_STATE_ERROR;
  if (is_idle_paused (sandbox, NULL))
    {
      /* Someone has resumed it at the provider. */
      dfs_sandbox_store (sandbox, DFS_MEMBER_IDLE, NULL, NULL);
      return FALSE;
    }
  if (has_jobs (sandbox, cancellable) || has_users_here (sandbox))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (dfs_operate (sandbox, &(DfsOp){ .kind = DFS_OP_IDLE_PAUSE }, cancellable, &failure))
    return TRUE;
  if (dfs_error_is (failure, DFS_ERROR_INVALID_STATE)
      || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return FALSE;
  g_prefix_error (&failure, "Cannot pause the idle sandbox: ");
  dfs_report (context->name, dfs_sandbox_get_name (sandbox), failure);
  return FALSE;
}

/* @stopped: each id, to its last use at the time when it was found not to run */
static void
check_sandbox (DfsSandbox *sandbox, GHashTable *stopped, GCancellable *cancellable)
{
  DfsProvider *provider = dfs_sandbox_get_provider (sandbox);
  DfsStanding standing = dfs_lifecycle_get_standing (dfs_sandbox_get_lifecycle (sandbox));
  g_auto (DfsFileLock) use = DFS_NO_LOCK;
  if (standing.pinned || standing.deleting || dfs_sandbox_is_attached (sandbox)
      || !dfs_file_lock_take (&use, provider, dfs_sandbox_get_name (sandbox), DFS_LOCK_USE, LOCK_EX,
                              0, NULL, NULL))
    return;
  if (has_users_here (sandbox))
    dfs_use_set_time (use, dfs_real_time ());
  gint64 last_use = dfs_use_get_time (use);
  if (dfs_real_time () < last_use + DFS_SECONDS (provider->config->idle_pause)
      || !dfs_sandbox_catch_up (sandbox, cancellable, NULL))
    return;
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  const gint64 *stopped_at = id != NULL ? g_hash_table_lookup (stopped, id) : NULL;
  if (id == NULL
      || (standing.state != DFS_STATE_RUNNING && stopped_at != NULL && *stopped_at == last_use))
    return;
  if (pause_unless_busy (sandbox, id, cancellable))
    g_hash_table_insert (stopped, g_steal_pointer (&id), g_memdup2 (&last_use, sizeof last_use));
  else
    dfs_use_set_time (use, dfs_real_time ());
}

static void
run_timer (gpointer roster, GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  gint64 period = CLAMP (DFS_SECONDS (context->provider->config->idle_pause) / LOOKS_PER_LIMIT,
                         LEAST_PERIOD, LONGEST_PERIOD);
  g_autoptr (GHashTable) stopped = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  gint64 listed_stamp = 0;
  gint64 listed_until = 0;
  while (dfs_sleep (period, cancellable, NULL))
    {
      /* Another process may have made a sandbox, and a list may be slow to show it. */
      gint64 stamp = dfs_first_use_stamp (context->provider);
      if (stamp != listed_stamp)
        {
          listed_stamp = stamp;
          listed_until = dfs_monotonic_time () + DFS_LIST_LIFETIME + 2 * period;
          g_hash_table_remove_all (stopped);
        }
      if (dfs_monotonic_time () < listed_until)
        dfs_fetcher_ensure (context->sandbox_list, DFS_FOREVER, cancellable, NULL);
      g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (roster);
      for (guint i = 0; i < sandboxes->len && !g_cancellable_is_cancelled (cancellable); i++)
        check_sandbox (sandboxes->pdata[i], stopped, cancellable);
    }
}

gboolean
dfs_idle_start (DfsRoster *roster, GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  return context->provider->config->idle_pause == 0 || !dfs_context_can (context, DFS_CAN_PAUSE)
         || dfs_task_group_spawn (context->tasks, run_timer, roster, error);
}
