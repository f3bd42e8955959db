#include "pool/operations/idle.h"

#include <sys/file.h>

#include "base/config/files.h"
#include "base/report.h"
#include "job/started.h"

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

/* Whoever started them. If the sandbox does not say, they may run. */
static gboolean
has_jobs (DfsSandbox *sandbox, GCancellable *cancellable)
{
  DfsRunner *runner = dfs_jobs_get_runner (dfs_sandbox_get_jobs (sandbox));
  g_autoptr (GPtrArray) started =
      dfs_started_list (runner, DFS_DELIVERY_PASSIVE, cancellable, NULL);
  for (guint i = 0; started != NULL && i < started->len; i++)
    if (((DfsStarted *) started->pdata[i])->status == DFS_STARTED_RUNNING)
      return TRUE;
  g_autoptr (GPtrArray) execs =
      started != NULL ? dfs_runner_list (runner, cancellable, NULL) : NULL;
  return execs == NULL || execs->len > 0;
}

/* There is no barrier: a change that is made meanwhile wakes the sandbox when it is sent. */
static gboolean
put_to_sleep (DfsSandbox *sandbox, const char *id, GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (sandbox);
  if (!dfs_lifecycle_begin (lifecycle, DFS_OPERATION_PAUSE, DFS_NO_WAIT, NULL))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (dfs_history_set_waking (context->provider, id, DFS_ASLEEP, &failure))
    {
      dfs_lifecycle_note_requested (lifecycle);
      dfs_sandbox_forget_inodes (sandbox);
      if (dfs_gate_drain (dfs_sandbox_get_gate (sandbox), cancellable, &failure))
        context->adapter->pause (context->provider, id, cancellable, &failure);
    }
  if (dfs_lifecycle_end (lifecycle, failure) == DFS_STATE_RUNNING)
    dfs_history_set_waking (context->provider, id, dfs_real_time (), NULL);
  if (failure == NULL)
    return TRUE;
  g_prefix_error (&failure, "Cannot pause the idle sandbox: ");
  dfs_report (context->name, dfs_sandbox_get_name (sandbox), failure);
  return FALSE;
}

/* With every use shut out. Returns %FALSE if its time is to start again. */
static gboolean
pause_unless_busy (DfsSandbox *sandbox, const char *id, GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info = dfs_context_ask (context, id, cancellable, NULL);
  if (info == NULL)
    return FALSE;
  dfs_lifecycle_observe (dfs_sandbox_get_lifecycle (sandbox), info, asked);
  if (info->state != DFS_STATE_RUNNING)
    return info->state == DFS_STATE_PAUSED || info->state == DFS_STATE_ERROR;
  if (dfs_history_get_waking (context->provider, id) == DFS_ASLEEP)
    {
      /* Someone has resumed it at the provider. */
      dfs_history_set_waking (context->provider, id, dfs_real_time (), NULL);
      return FALSE;
    }
  return !has_jobs (sandbox, cancellable) && !has_users_here (sandbox)
         && put_to_sleep (sandbox, id, cancellable);
}

static gint64
read_last_use (int fd)
{
  struct stat status;
  return fstat (fd, &status) == 0
             ? DFS_SECONDS (status.st_mtim.tv_sec) + status.st_mtim.tv_nsec / 1000
             : dfs_real_time ();
}

/* @resting: each id, to its last use when it was found not to run */
static void
tend (DfsSandbox *sandbox, GHashTable *resting, GCancellable *cancellable)
{
  DfsProvider *provider = dfs_sandbox_get_context (sandbox)->provider;
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  DfsStanding standing = dfs_lifecycle_get_standing (dfs_sandbox_get_lifecycle (sandbox));
  if (id == NULL || standing.pinned || standing.deleting || dfs_sandbox_is_attached (sandbox))
    return;
  g_auto (DfsFd) fd = dfs_history_open (provider, id, DFS_HISTORY_USE);
  if (has_users_here (sandbox))
    futimens (fd, NULL);
  if (flock (fd, LOCK_EX | LOCK_NB) != 0)
    return;
  gint64 last_use = read_last_use (fd);
  const gint64 *rests_since = g_hash_table_lookup (resting, id);
  if (dfs_real_time () < last_use + DFS_SECONDS (provider->config->idle_pause)
      || (standing.state != DFS_STATE_RUNNING && rests_since != NULL && *rests_since == last_use))
    return;
  if (pause_unless_busy (sandbox, id, cancellable))
    g_hash_table_insert (resting, g_steal_pointer (&id), g_memdup2 (&last_use, sizeof last_use));
  else
    futimens (fd, NULL);
}

static void
run_timer (gpointer roster, GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  gint64 period = CLAMP (DFS_SECONDS (context->provider->config->idle_pause) / LOOKS_PER_LIMIT,
                         LEAST_PERIOD, LONGEST_PERIOD);
  g_autoptr (GHashTable) resting = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  gint64 listed_stamp = 0;
  gint64 listed_until = 0;
  while (dfs_sleep (period, cancellable, NULL))
    {
      /* Another process may have made a sandbox, and a list may be slow to show it. */
      gint64 stamp = dfs_history_get_stamp (context->provider);
      if (stamp != listed_stamp)
        {
          listed_stamp = stamp;
          listed_until = dfs_monotonic_time () + DFS_LIST_LIFETIME + 2 * period;
          g_hash_table_remove_all (resting);
        }
      if (dfs_monotonic_time () < listed_until)
        dfs_fetcher_ensure (context->sandbox_list, DFS_FOREVER, cancellable, NULL);
      g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (roster);
      for (guint i = 0; i < sandboxes->len && !g_cancellable_is_cancelled (cancellable); i++)
        tend (sandboxes->pdata[i], resting, cancellable);
    }
}

gboolean
dfs_idle_start (DfsRoster *roster, GError **error)
{
  const DfsPoolContext *context = dfs_roster_get_context (roster);
  return context->provider->config->idle_pause == 0 || !dfs_context_can (context, DFS_CAN_PAUSE)
         || dfs_task_group_spawn (context->tasks, run_timer, roster, error);
}
