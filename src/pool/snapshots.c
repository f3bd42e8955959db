/* A pool's snapshots by name. */
#include "pool/private.h"

#define LONGEST_LAG DFS_SECONDS (10)

enum
{
  NAME_STEM_BYTES = 23, /* what a dash and the time leave of a name's 40 */
};

void
dfs_snapshot_entry_free (gpointer entry)
{
  DfsSnapshotEntry *self = entry;
  g_clear_pointer (&self->info, dfs_snapshot_info_free);
  g_free (self);
}

static gboolean
is_ours_lately (const DfsSnapshotEntry *entry)
{
  return entry->info == NULL
         || (entry->made != 0 && g_get_monotonic_time () - entry->made < LONGEST_LAG);
}

static gboolean
is_unlisted (gpointer name, gpointer entry, gpointer listed)
{
  return !g_hash_table_contains (listed, name) && !is_ours_lately (entry);
}

static void
take_listed (DfsPool *self, const DfsSnapshotInfo *info)
{
  DfsSnapshotEntry *entry = g_hash_table_lookup (self->snapshots, info->name);
  if (entry == NULL)
    {
      entry = g_new0 (DfsSnapshotEntry, 1);
      g_hash_table_insert (self->snapshots, g_strdup (info->name), entry);
    }
  else if (entry->info == NULL
           || (is_ours_lately (entry) && strcmp (entry->info->id, info->id) != 0))
    return;
  g_clear_pointer (&entry->info, dfs_snapshot_info_free);
  entry->info = dfs_snapshot_info_copy (info);
  entry->made = 0;
}

gboolean
dfs_pool_fetch_snapshots (gpointer pool, GCancellable *cancellable, GError **error)
{
  DfsPool *self = pool;
  g_autoptr (GError) failure = NULL;
  g_autoptr (GPtrArray) infos =
      (self->provider->capabilities & DFS_CAN_SNAPSHOT) != 0
          ? self->adapter->list_snapshots (self->provider, cancellable, &failure)
          : g_ptr_array_new ();
  if (infos == NULL)
    return dfs_pool_fail (self, NULL, &failure, error);

  g_autoptr (GHashTable) listed = g_hash_table_new (g_str_hash, g_str_equal);
  DFS_LOCK (&self->lock);
  for (guint i = 0; i < infos->len; i++)
    {
      const DfsSnapshotInfo *info = infos->pdata[i];
      if (dfs_name_is_valid (info->name) && !g_hash_table_contains (self->deleted, info->id)
          && g_hash_table_add (listed, info->name))
        take_listed (self, info);
    }
  g_hash_table_foreach_remove (self->snapshots, is_unlisted, listed);
  g_cond_broadcast (&self->changed);
  return TRUE;
}

static int
compare_names (gconstpointer a, gconstpointer b)
{
  return strcmp ((*(DfsSnapshotInfo *const *) a)->name, (*(DfsSnapshotInfo *const *) b)->name);
}

GPtrArray *
dfs_pool_list_snapshots (DfsPool *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_fetcher_ensure (self->snapshot_fetcher, DFS_FOREVER, cancellable, error))
    return NULL;
  GPtrArray *infos = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  DFS_LOCK (&self->lock);
  GHashTableIter iter;
  DfsSnapshotEntry *entry;
  g_hash_table_iter_init (&iter, self->snapshots);
  while (g_hash_table_iter_next (&iter, NULL, (gpointer *) &entry))
    if (entry->info != NULL)
      g_ptr_array_add (infos, dfs_snapshot_info_copy (entry->info));
  g_ptr_array_sort (infos, compare_names);
  return infos;
}

DfsSnapshotInfo *
dfs_pool_find_snapshot (DfsPool *self, const char *name, GCancellable *cancellable, GError **error)
{
  if (dfs_name_is_valid (name)
      && !dfs_fetcher_ensure (self->snapshot_fetcher, DFS_FOREVER, cancellable, error))
    return NULL;
  DFS_LOCK (&self->lock);
  const DfsSnapshotEntry *entry = g_hash_table_lookup (self->snapshots, name);
  if (entry != NULL && entry->info != NULL)
    return dfs_snapshot_info_copy (entry->info);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, "Take a name from the pool's .snapshots",
            "Pool %s has no snapshot '%.100s'", dfs_pool_get_name (self), name);
  return NULL;
}

gboolean
dfs_pool_delete_snapshot (DfsPool *self, const char *name, GCancellable *cancellable,
                          GError **error)
{
  g_autoptr (DfsStop) stop = dfs_stop_new (cancellable, NULL, DFS_FOREVER);
  g_autoptr (DfsSnapshotInfo) info =
      dfs_pool_find_snapshot (self, name, dfs_stop_get (stop), error);
  if (info == NULL)
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (!self->adapter->delete_snapshot (self->provider, info->id, cancellable, &failure))
    return dfs_pool_fail (self, NULL, &failure, error);

  DFS_LOCK (&self->lock);
  dfs_pool_note_deleted (self, info->id);
  const DfsSnapshotEntry *entry = g_hash_table_lookup (self->snapshots, name);
  if (entry != NULL && entry->info != NULL && g_str_equal (entry->info->id, info->id))
    g_hash_table_remove (self->snapshots, name);
  return TRUE;
}

static gboolean
reserve (DfsPool *self, const char *name)
{
  DFS_LOCK (&self->lock);
  return !g_hash_table_contains (self->snapshots, name)
         && g_hash_table_insert (self->snapshots, g_strdup (name), g_new0 (DfsSnapshotEntry, 1));
}

static char *
reserve_default (DfsPool *self, const char *sandbox, GCancellable *cancellable, GError **error)
{
  do
    {
      g_autoptr (GDateTime) now = g_date_time_new_now_utc ();
      g_autofree char *time = g_date_time_format (now, "%Y%m%dT%H%M%SZ");
      g_autofree char *name = g_strdup_printf ("%.*s-%s", NAME_STEM_BYTES, sandbox, time);
      if (reserve (self, name))
        return g_steal_pointer (&name);
    }
  while (dfs_sleep (DFS_SECONDS (1), cancellable, error));
  return NULL;
}

char *
dfs_pool_make_snapshot (DfsPool *self, DfsSandbox *source, const char *name, guint ttl,
                        GCancellable *cancellable, GError **error)
{
  /* Another mount may have taken the name a moment ago. */
  dfs_fetcher_expire (self->snapshot_fetcher);
  if (!dfs_fetcher_ensure (self->snapshot_fetcher, DFS_FOREVER, cancellable, error))
    return NULL;
  if (name != NULL && !reserve (self, name))
    {
      dfs_fail (error, DFS_ERROR_EXISTS, NULL, "Pool %s has a snapshot named %s",
                dfs_pool_get_name (self), name);
      return NULL;
    }
  g_autofree char *ours =
      name != NULL ? g_strdup (name)
                   : reserve_default (self, dfs_sandbox_get_name (source), cancellable, error);
  if (ours == NULL)
    return NULL;

  g_autofree char *id = dfs_gate_dup_id (source->gate);
  DfsSnapshotInfo *info =
      self->adapter->snapshot (self->provider, id, ours, ttl, cancellable, error);
  if (info == NULL)
    dfs_fetcher_expire (self->snapshot_fetcher);
  DFS_LOCK (&self->lock);
  if (info == NULL)
    {
      g_hash_table_remove (self->snapshots, ours);
      return NULL;
    }
  DfsSnapshotEntry *entry = g_hash_table_lookup (self->snapshots, ours);
  *entry = (DfsSnapshotEntry){ .info = info, .made = g_get_monotonic_time () };
  /* Unlike a sandbox's, a snapshot's id may be its name, and so come again. */
  g_hash_table_remove (self->deleted, info->id);
  g_cond_broadcast (&self->changed);
  return g_steal_pointer (&ours);
}
