#include "pool/roster/snapshots.h"

/* Shorter than for sandboxes, since no provider can be asked about one snapshot. */
#define LONGEST_LAG DFS_SECONDS (10)

enum
{
  NAME_STEM_BYTES = 23, /* what a dash and the time leave of a name's 40 */
};

typedef struct
{
  DfsSnapshotInfo *info; /* NULL while we make it */
  gint64 made;           /* the monotonic time at which we made it, or 0 once a list has shown it */
} Entry;

struct DfsSnapshots
{
  const DfsPoolContext *context;
  DfsFetcher *fetcher;

  GMutex lock;         /* for all that follows */
  GHashTable *entries; /* name to Entry */
};

static void
entry_free (gpointer entry)
{
  Entry *self = entry;
  g_clear_pointer (&self->info, dfs_snapshot_info_free);
  g_free (self);
}

static gboolean
is_ours_lately (const Entry *entry)
{
  return entry->info == NULL
         || (entry->made != 0 && dfs_monotonic_time () - entry->made < LONGEST_LAG);
}

static gboolean
is_unlisted (gpointer name, gpointer entry, gpointer listed)
{
  return !g_hash_table_contains (listed, name) && !is_ours_lately (entry);
}

static void
take_listed (DfsSnapshots *self, const DfsSnapshotInfo *info)
{
  DFS_ASSERT_LOCKED (&self->lock);
  Entry *entry = g_hash_table_lookup (self->entries, info->name);
  if (entry == NULL)
    {
      entry = g_new0 (Entry, 1);
      g_hash_table_insert (self->entries, g_strdup (info->name), entry);
    }
  else if (entry->info == NULL
           || (is_ours_lately (entry) && strcmp (entry->info->id, info->id) != 0))
    return;
  g_clear_pointer (&entry->info, dfs_snapshot_info_free);
  entry->info = dfs_snapshot_info_copy (info);
  entry->made = 0;
}

static gboolean
fetch (gpointer data, GCancellable *cancellable, GError **error)
{
  DfsSnapshots *self = data;
  g_autoptr (GError) failure = NULL;
  g_autoptr (GPtrArray) infos =
      dfs_context_can (self->context, DFS_CAN_SNAPSHOT)
          ? self->context->adapter->list_snapshots (self->context->provider, cancellable, &failure)
          : g_ptr_array_new ();
  if (infos == NULL)
    return dfs_context_fail (self->context, NULL, &failure, error);

  g_autoptr (GHashTable) listed = g_hash_table_new (g_str_hash, g_str_equal);
  g_mutex_lock (&self->lock);
  for (guint i = 0; i < infos->len; i++)
    {
      const DfsSnapshotInfo *info = infos->pdata[i];
      if (dfs_name_is_valid (info->name)
          && !dfs_tombstones_contain (self->context->provider->tombstones, DFS_KIND_SNAPSHOT,
                                      info->id)
          && g_hash_table_add (listed, info->name))
        take_listed (self, info);
    }
  g_hash_table_foreach_remove (self->entries, is_unlisted, listed);
  g_mutex_unlock (&self->lock);
  self->context->wake_timer (self->context->pool);
  return TRUE;
}

DfsSnapshots *
dfs_snapshots_new (const DfsPoolContext *context)
{
  DfsSnapshots *self = g_new0 (DfsSnapshots, 1);
  self->context = context;
  self->fetcher = dfs_fetcher_new (context->tasks, fetch, self);
  self->entries = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, entry_free);
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_snapshots_free (DfsSnapshots *self)
{
  dfs_fetcher_free (self->fetcher);
  g_hash_table_unref (self->entries);
  g_mutex_clear (&self->lock);
  g_free (self);
}

void
dfs_snapshots_expire (DfsSnapshots *self)
{
  dfs_fetcher_expire (self->fetcher);
}

static int
compare_names (gconstpointer a, gconstpointer b)
{
  return strcmp ((*(DfsSnapshotInfo *const *) a)->name, (*(DfsSnapshotInfo *const *) b)->name);
}

GPtrArray *
dfs_snapshots_peek (DfsSnapshots *self)
{
  GPtrArray *infos = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  DFS_LOCK (&self->lock);
  GHashTableIter iter;
  Entry *entry;
  g_hash_table_iter_init (&iter, self->entries);
  while (g_hash_table_iter_next (&iter, NULL, (gpointer *) &entry))
    if (entry->info != NULL)
      g_ptr_array_add (infos, dfs_snapshot_info_copy (entry->info));
  g_ptr_array_sort (infos, compare_names);
  return infos;
}

GPtrArray *
dfs_snapshots_list (DfsSnapshots *self, GCancellable *cancellable, GError **error)
{
  return dfs_fetcher_ensure (self->fetcher, DFS_FOREVER, cancellable, error)
             ? dfs_snapshots_peek (self)
             : NULL;
}

DfsSnapshotInfo *
dfs_snapshots_find (DfsSnapshots *self, const char *name, GCancellable *cancellable, GError **error)
{
  if (dfs_name_is_valid (name)
      && !dfs_fetcher_ensure (self->fetcher, DFS_FOREVER, cancellable, error))
    return NULL;
  DFS_LOCK (&self->lock);
  const Entry *entry = g_hash_table_lookup (self->entries, name);
  if (entry != NULL && entry->info != NULL)
    return dfs_snapshot_info_copy (entry->info);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, "Take a name from {snapshots}",
            "Pool %s has no snapshot '%.100s'", self->context->name, name);
  return NULL;
}

void
dfs_snapshots_note_change (DfsSnapshots *self, const DfsSnapshotInfo *info, gboolean deleted)
{
  DFS_LOCK (&self->lock);
  Entry *entry = g_hash_table_lookup (self->entries, info->name);
  if (deleted)
    {
      dfs_tombstones_add (self->context->provider->tombstones, DFS_KIND_SNAPSHOT, info->id);
      if (entry != NULL && entry->info != NULL && g_str_equal (entry->info->id, info->id))
        g_hash_table_remove (self->entries, info->name);
    }
  else if (entry == NULL || entry->info != NULL)
    {
      dfs_tombstones_remove_snapshot (self->context->provider->tombstones, info->id);
      entry = g_new (Entry, 1);
      *entry = (Entry){ .info = dfs_snapshot_info_copy (info), .made = dfs_monotonic_time () };
      g_hash_table_replace (self->entries, g_strdup (info->name), entry);
    }
}

gboolean
dfs_snapshots_delete (DfsSnapshots *self, const char *name, GCancellable *cancellable,
                      GError **error)
{
  g_autoptr (DfsSnapshotInfo) info = dfs_snapshots_find (self, name, cancellable, error);
  if (info == NULL)
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (!self->context->adapter->delete_snapshot (self->context->provider, info->id, cancellable,
                                                &failure))
    return dfs_context_fail (self->context, NULL, &failure, error);

  dfs_snapshots_note_change (self, info, TRUE);
  return TRUE;
}

static gboolean
reserve (DfsSnapshots *self, const char *name)
{
  DFS_LOCK (&self->lock);
  return !g_hash_table_contains (self->entries, name)
         && g_hash_table_insert (self->entries, g_strdup (name), g_new0 (Entry, 1));
}

static char *
reserve_default (DfsSnapshots *self, const char *sandbox, GCancellable *cancellable, GError **error)
{
  do
    {
      g_autoptr (GDateTime) now = g_date_time_new_from_unix_utc (dfs_real_time () / G_USEC_PER_SEC);
      g_autofree char *time = g_date_time_format (now, "%Y%m%dT%H%M%SZ");
      g_autofree char *name = g_strdup_printf ("%.*s-%s", NAME_STEM_BYTES, sandbox, time);
      if (reserve (self, name))
        return g_steal_pointer (&name);
    }
  while (dfs_sleep (DFS_SECONDS (1), cancellable, error));
  return NULL;
}

char *
dfs_snapshots_reserve (DfsSnapshots *self, const char *sandbox, const char *name,
                       GCancellable *cancellable, GError **error)
{
  /* Another mount may have taken the name a moment ago. */
  dfs_fetcher_expire (self->fetcher);
  if (!dfs_fetcher_ensure (self->fetcher, DFS_FOREVER, cancellable, error))
    return NULL;
  if (name != NULL && !reserve (self, name))
    {
      dfs_fail (error, DFS_ERROR_EXISTS, NULL, "Pool %s has a snapshot named %s",
                self->context->name, name);
      return NULL;
    }
  return name != NULL ? g_strdup (name) : reserve_default (self, sandbox, cancellable, error);
}

void
dfs_snapshots_complete (DfsSnapshots *self, const char *name, DfsSnapshotInfo *info)
{
  if (info == NULL)
    dfs_fetcher_expire (self->fetcher);
  DFS_LOCK (&self->lock);
  if (info == NULL)
    {
      g_hash_table_remove (self->entries, name);
      return;
    }
  Entry *entry = g_hash_table_lookup (self->entries, name);
  *entry = (Entry){ .info = info, .made = dfs_monotonic_time () };
  dfs_tombstones_remove_snapshot (self->context->provider->tombstones, info->id);
}
