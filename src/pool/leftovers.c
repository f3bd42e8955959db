/* Journals of an earlier mount: each is replayed in its own sandbox, or rescued if that is gone. */
#include "pool/private.h"

#include "base/report.h"

#define FIRST_PAUSE DFS_SECONDS (1)
#define LONGEST_PAUSE DFS_SECONDS (30)

typedef struct
{
  DfsPool *pool;
  DfsLeftover *leftover; /* in the pool's leftovers */
} Recovery;

static void
free_copy (gpointer data)
{
  DfsLeftover *leftover = data;
  g_free (leftover->pool);
  g_free (leftover->sandbox);
  g_free (leftover->id);
  g_free (leftover);
}

GPtrArray *
dfs_leftovers_new (void)
{
  return g_ptr_array_new_with_free_func (free_copy);
}

DfsLeftover *
dfs_leftovers_add (GPtrArray *leftovers, const DfsLeftover *leftover)
{
  DfsLeftover *copy = g_new (DfsLeftover, 1);
  *copy = (DfsLeftover){ g_strdup (leftover->pool), g_strdup (leftover->sandbox),
                         g_strdup (leftover->id) };
  g_ptr_array_add (leftovers, copy);
  return copy;
}

/* Making its cache is what replays a sandbox's journal. */
static gboolean
replay (DfsPool *self, const DfsLeftover *leftover)
{
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (self, leftover->sandbox, DFS_NO_WAIT, NULL);
  g_autofree char *id = sandbox != NULL ? dfs_gate_dup_id (sandbox->gate) : NULL;
  g_autoptr (DfsCache) cache =
      g_strcmp0 (id, leftover->id) == 0 ? dfs_sandbox_ref_cache (sandbox, NULL) : NULL;
  return cache != NULL;
}

static gboolean
try_recovery (DfsPool *self, const DfsLeftover *leftover, GCancellable *cancellable)
{
  if (!dfs_fetcher_ensure (self->sandbox_fetcher, DFS_FOREVER, cancellable, NULL))
    return FALSE;
  if (replay (self, leftover))
    return TRUE;
  g_autoptr (DfsSandboxInfo) info = dfs_pool_ask (self, leftover->id, cancellable, NULL);
  if (info == NULL || info->state != DFS_STATE_GONE)
    return FALSE;
  dfs_cache_rescue_leftover (self->provider->state_dir, leftover);
  /* A journal holds at least one change. */
  self->provider->stats.stranded_changes++;
  return TRUE;
}

static void
recover (gpointer data, GCancellable *cancellable)
{
  g_autofree Recovery *recovery = data;
  DfsPool *self = recovery->pool;
  for (gint64 pause = FIRST_PAUSE; !try_recovery (self, recovery->leftover, cancellable);
       pause = MIN (2 * pause, LONGEST_PAUSE))
    if (!dfs_sleep (pause, cancellable, NULL))
      return;
  DFS_LOCK (&self->lock);
  g_ptr_array_remove (self->leftovers, recovery->leftover);
}

void
dfs_pool_take_leftovers (DfsPool *self, GPtrArray *unclaimed)
{
  for (guint i = unclaimed->len; i > 0; i--)
    {
      const DfsLeftover *leftover = unclaimed->pdata[i - 1];
      if (!g_str_equal (leftover->pool, dfs_pool_get_name (self)))
        continue;
      if (!replay (self, leftover))
        {
          DFS_LOCK (&self->lock);
          Recovery *recovery = g_new (Recovery, 1);
          *recovery = (Recovery){ self, dfs_leftovers_add (self->leftovers, leftover) };
          g_autoptr (GError) error = NULL;
          if (!dfs_task_group_spawn (self->tasks, recover, recovery, &error))
            {
              dfs_report (dfs_pool_get_name (self), NULL, error);
              g_free (recovery);
            }
        }
      g_ptr_array_remove_index (unclaimed, i - 1);
    }
}

void
dfs_pool_note_leftover (DfsPool *self, DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_gate_dup_info (sandbox->gate);
  DFS_LOCK (&self->lock);
  if (info->id != NULL)
    dfs_leftovers_add (self->leftovers,
                       &(DfsLeftover){ self->provider->config->name, info->name, info->id });
}

void
dfs_pool_return_leftovers (DfsPool *self, GPtrArray *unclaimed)
{
  DFS_LOCK (&self->lock);
  for (guint i = 0; i < self->leftovers->len; i++)
    dfs_leftovers_add (unclaimed, self->leftovers->pdata[i]);
}
