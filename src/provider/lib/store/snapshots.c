#include "provider/lib/store/snapshots.h"

#include "base/clock.h"

static DfsSnapshotInfo *
describe (const DfsRecord *record)
{
  const DfsSandboxInfo *info = &record->info;
  return dfs_snapshot_info_copy (&(DfsSnapshotInfo){ info->name, info->id, record->source, "disk",
                                                     info->created, info->expires });
}

GPtrArray *
dfs_store_list_snapshots (DfsStore *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) records = dfs_store_list (self, error);
  if (records == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  gint64 now = dfs_real_time () / G_USEC_PER_SEC;
  for (guint i = 0; i < records->len; i++)
    {
      const DfsRecord *record = records->pdata[i];
      if (record->info.expires != 0 && record->info.expires <= now)
        dfs_store_remove (self, record->info.id, cancellable, NULL);
      else
        g_ptr_array_add (list, describe (record));
    }
  return list;
}

DfsSnapshotInfo *
dfs_store_take_snapshot (DfsStore *self, DfsProvider *provider, const char *id, const char *name,
                         guint ttl, DfsCopyFunc copy, GCancellable *cancellable, GError **error)
{
  /* Listing frees the names of expired snapshots. */
  g_autoptr (GPtrArray) others = dfs_store_list_snapshots (self, cancellable, error);
  g_autoptr (DfsRecord) draft =
      others != NULL ? dfs_store_draft (self, name, ttl, cancellable, error) : NULL;
  if (draft == NULL || !copy (provider, id, draft, cancellable, error)
      || !dfs_store_publish (self, draft, cancellable, error))
    return NULL;
  return describe (draft);
}
