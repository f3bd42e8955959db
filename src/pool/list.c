/* Brings a pool's sandboxes in line with the provider's list. Lists lag and pages shift, so where
 * one contradicts something recent, or would drop a sandbox in use, that sandbox is asked for. */
#include "pool/private.h"

#define LONGEST_LAG DFS_SECONDS (120)
#define DELETION_MEMORY DFS_SECONDS (3600)

enum
{
  EXPIRY_SLACK_SECONDS = 2,
};

DfsSandboxInfo *
dfs_pool_ask (DfsPool *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info = self->adapter->get (self->provider, id, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    {
      info = g_new0 (DfsSandboxInfo, 1);
      info->state = DFS_STATE_GONE;
    }
  else if (info == NULL)
    dfs_propagate (error, &failure);
  return info;
}

static gboolean
changed_lately (DfsSandbox *sandbox)
{
  gint64 time = dfs_gate_get_change_time (sandbox->gate);
  return time != 0 && g_get_monotonic_time () - time < LONGEST_LAG;
}

static void
confirm (DfsPool *self, DfsSandbox *sandbox, const char *id, GCancellable *cancellable)
{
  gint64 asked = g_get_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info = dfs_pool_ask (self, id, cancellable, NULL);
  if (info != NULL && info->state == DFS_STATE_GONE)
    dfs_pool_retire (self, sandbox);
  else if (info != NULL)
    dfs_gate_observe (sandbox->gate, info, asked);
}

/* Nothing is lost with a sandbox that was never used, and a later list may bring it back. */
static gboolean
drop_if_unused (DfsPool *self, DfsSandbox *sandbox)
{
  g_autoptr (DfsProbe) probe = dfs_remote_peek_probe (sandbox->remote);
  g_autoptr (DfsCache) cache = dfs_sandbox_peek_cache (sandbox);
  if (probe != NULL || cache != NULL || changed_lately (sandbox))
    return FALSE;
  g_autofree char *id = dfs_gate_dup_id (sandbox->gate);
  dfs_pool_retire (self, sandbox);
  DFS_LOCK (&self->lock);
  g_hash_table_remove (self->deleted, id);
  return TRUE;
}

static void
reconcile (DfsPool *self, DfsSandbox *sandbox, const DfsSandboxInfo *listed, gint64 asked,
           GCancellable *cancellable)
{
  if (dfs_gate_is_held (sandbox->gate) || dfs_gate_get_change_time (sandbox->gate) > asked)
    return;
  g_autoptr (DfsSandboxInfo) known = dfs_gate_dup_info (sandbox->gate);
  if (listed == NULL || !g_str_equal (listed->id, known->id))
    {
      if (!drop_if_unused (self, sandbox))
        confirm (self, sandbox, known->id, cancellable);
    }
  else if (changed_lately (sandbox)
           && (listed->state != known->state
               || ABS (listed->expires - known->expires) > EXPIRY_SLACK_SECONDS))
    confirm (self, sandbox, known->id, cancellable);
  else
    dfs_gate_observe (sandbox->gate, listed, asked);
}

static gboolean
is_long_ago (gpointer id G_GNUC_UNUSED, gpointer time, gpointer data G_GNUC_UNUSED)
{
  return g_get_monotonic_time () - *(gint64 *) time > DELETION_MEMORY;
}

/* Returns: (transfer container): name to the DfsSandboxInfo in @infos */
static GHashTable *
index_living (DfsPool *self, GPtrArray *infos)
{
  GHashTable *living = g_hash_table_new (g_str_hash, g_str_equal);
  DFS_LOCK (&self->lock);
  g_hash_table_foreach_remove (self->deleted, is_long_ago, NULL);
  for (guint i = 0; i < infos->len; i++)
    {
      DfsSandboxInfo *info = infos->pdata[i];
      if (info->state != DFS_STATE_GONE && dfs_name_is_valid (info->name)
          && !g_hash_table_contains (self->deleted, info->id))
        g_hash_table_insert (living, info->name, info);
    }
  return living;
}

static void
adopt (gpointer name, gpointer data, gpointer pool)
{
  DfsPool *self = pool;
  const DfsSandboxInfo *info = data;
  g_mutex_lock (&self->lock);
  DfsSandbox *known = g_hash_table_lookup (self->sandboxes, name);
  g_autoptr (DfsSandbox) gone = known != NULL && dfs_gate_get_state (known->gate) == DFS_STATE_GONE
                                    ? dfs_sandbox_ref (known)
                                    : NULL;
  g_mutex_unlock (&self->lock);
  if (gone != NULL)
    dfs_pool_retire (self, gone);

  DFS_LOCK (&self->lock);
  if (!g_hash_table_contains (self->sandboxes, name)
      && !g_hash_table_contains (self->deleted, info->id))
    dfs_pool_add (self, info);
}

gboolean
dfs_pool_fetch_sandboxes (gpointer pool, GCancellable *cancellable, GError **error)
{
  DfsPool *self = pool;
  gint64 asked = g_get_monotonic_time ();
  g_autoptr (GError) failure = NULL;
  g_autoptr (GPtrArray) infos = self->adapter->list (self->provider, cancellable, &failure);
  if (infos == NULL)
    {
      /* A pool that cannot be listed must not look like a missing file. */
      if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        failure->code = DFS_ERROR_CONFIG;
      return dfs_pool_fail (self, NULL, &failure, error);
    }

  g_autoptr (GHashTable) living = index_living (self, infos);
  g_autoptr (GPtrArray) known = dfs_pool_peek (self);
  for (guint i = 0; i < known->len; i++)
    reconcile (self, known->pdata[i],
               g_hash_table_lookup (living, dfs_sandbox_get_name (known->pdata[i])), asked,
               cancellable);
  g_hash_table_foreach (living, adopt, self);
  dfs_pool_wake (self);
  return TRUE;
}
