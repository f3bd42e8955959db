#include "pool/flush.h"

#include "pool/parts.h"

#define RETRY_PAUSE DFS_MILLISECONDS (500)
#define QUIET_TIME DFS_MILLISECONDS (100)
#define QUIET_TIMEOUT DFS_SECONDS (1)

typedef struct
{
  DfsSandbox *sandbox;
  gboolean done;
} Barrier;

/* A refused change fails every barrier, but it has left the queue and holds nothing up. */
static gboolean
is_refusal (DfsSandbox *sandbox, const GError *failure)
{
  return !dfs_error_is_cancelled (failure)
         && dfs_sandbox_get_cache_status (sandbox).refused_changes > 0
         && dfs_gate_check_state (dfs_sandbox_get_gate (sandbox), NULL);
}

/* A barrier fails at once in a known outage. Repeat it in case the outage ends in time. */
static void
run_barrier (gpointer data, GCancellable *cancellable)
{
  Barrier *barrier = data;
  g_autoptr (GError) failure = NULL;
  while (!dfs_sandbox_sync (barrier->sandbox, cancellable, &failure) && dfs_is_outage (failure))
    {
      g_clear_error (&failure);
      if (!dfs_sleep (RETRY_PAUSE, cancellable, NULL))
        return;
    }
  barrier->done = failure == NULL || is_refusal (barrier->sandbox, failure);
}

static void
barrier_free (gpointer data)
{
  Barrier *barrier = data;
  dfs_sandbox_unref (barrier->sandbox);
  g_free (barrier);
}

static gboolean
has_pending (DfsSandbox *sandbox)
{
  return dfs_sandbox_get_cache_status (sandbox).pending_changes > 0;
}

static void
start_barriers (const DfsPoolParts *pool, DfsTaskGroup *tasks, GPtrArray *barriers)
{
  g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (pool->roster);
  for (guint i = 0; i < sandboxes->len; i++)
    if (has_pending (sandboxes->pdata[i]))
      {
        Barrier *barrier = g_new (Barrier, 1);
        *barrier = (Barrier){ dfs_sandbox_ref (sandboxes->pdata[i]), FALSE };
        g_ptr_array_add (barriers, barrier);
        g_autoptr (GError) failure = NULL;
        if (!dfs_task_group_spawn (tasks, run_barrier, barrier, &failure))
          dfs_sandbox_fail (barrier->sandbox, &failure, NULL);
      }
}

static gboolean
is_stuck (DfsPool *pool, GPtrArray *barriers)
{
  for (guint i = 0; i < barriers->len; i++)
    {
      const Barrier *barrier = barriers->pdata[i];
      if (dfs_sandbox_get_pool (barrier->sandbox) == pool && !barrier->done
          && has_pending (barrier->sandbox))
        return TRUE;
    }
  return dfs_leftovers_count (dfs_pool_get_parts (pool)->leftovers) > 0;
}

GPtrArray *
dfs_flush (GPtrArray *pools)
{
  g_autoptr (GPtrArray) barriers = g_ptr_array_new_with_free_func (barrier_free);
  g_autoptr (DfsTaskGroup) tasks = dfs_task_group_new ();
  gint64 timeout = 0;
  dfs_cache_collect_mapped_pages ();
  for (guint i = 0; i < pools->len; i++)
    {
      const DfsPoolParts *pool = dfs_pool_get_parts (pools->pdata[i]);
      timeout = MAX (timeout, pool->context->provider->retry_timeout);
      start_barriers (pool, tasks, barriers);
    }
  dfs_task_group_finish (tasks, timeout);

  GPtrArray *stuck = g_ptr_array_new ();
  for (guint i = 0; i < pools->len; i++)
    if (is_stuck (pools->pdata[i], barriers))
      g_ptr_array_add (stuck, pools->pdata[i]);
  return stuck;
}

guint
dfs_count_pending (GPtrArray *pools)
{
  guint count = 0;
  for (guint i = 0; i < pools->len; i++)
    count += dfs_pool_get_cache_status (pools->pdata[i]).pending_changes;
  return count;
}

/* Sleep before the first look: a call may have found its sandbox and not yet opened its file. */
void
dfs_flush_wait_quiet (GPtrArray *pools)
{
  gint64 deadline = dfs_monotonic_time () + QUIET_TIMEOUT;
  while (pools->len > 0 && dfs_monotonic_time () < deadline)
    if (dfs_sleep (QUIET_TIME, NULL, NULL) && dfs_count_pending (pools) == 0)
      return;
}
