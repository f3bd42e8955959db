/* Journals of an earlier mount: each is replayed in its own sandbox, or rescued if that is gone. */
#include "pool/private.h"

#define FIRST_PAUSE DFS_SECONDS (1)
#define LONGEST_PAUSE DFS_SECONDS (30)

typedef struct
{
  DfsPool *pool;
  GPtrArray *all; /* owns the leftovers */
  const DfsLeftover *leftover;
} Recovery;

/* Making its cache is what replays a sandbox's journal. */
static gboolean
replay (DfsPool *self, const DfsLeftover *leftover)
{
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (self, leftover->sandbox, NULL, NULL);
  g_autofree char *id = sandbox != NULL ? dfs_gate_dup_id (sandbox->gate) : NULL;
  g_autoptr (DfsCache) cache =
      g_strcmp0 (id, leftover->id) == 0 ? dfs_sandbox_ref_cache (sandbox, NULL) : NULL;
  return cache != NULL;
}

static gboolean
try_recovery (DfsPool *self, const DfsLeftover *leftover, GCancellable *cancellable)
{
  if (!dfs_fetch (self->sandbox_fetcher, cancellable, NULL))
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
  G_GNUC_UNUSED g_autoptr (GPtrArray) all = recovery->all;
  DfsPool *self = recovery->pool;
  for (gint64 pause = FIRST_PAUSE; !try_recovery (self, recovery->leftover, cancellable);
       pause = MIN (2 * pause, LONGEST_PAUSE))
    if (!dfs_sleep (pause, cancellable, NULL))
      return;
  DFS_LOCK (&self->lock);
  self->leftovers--;
}

void
dfs_pool_take_leftovers (DfsPool *self, GPtrArray *leftovers)
{
  for (guint i = 0; i < leftovers->len; i++)
    {
      const DfsLeftover *leftover = leftovers->pdata[i];
      if (!g_str_equal (leftover->pool, dfs_pool_get_name (self)) || replay (self, leftover))
        continue;
      g_mutex_lock (&self->lock);
      self->leftovers++;
      g_mutex_unlock (&self->lock);
      Recovery *recovery = g_new (Recovery, 1);
      *recovery = (Recovery){ self, g_ptr_array_ref (leftovers), leftover };
      if (!dfs_crew_spawn (self->tasks, recover, recovery))
        recover (recovery, self->closing);
    }
}
