#include "provider/adapters/kubernetes/snapshots.h"

#include "base/clock.h"
#include "provider/adapters/kubernetes/archive.h"
#include "provider/adapters/kubernetes/pods.h"

#define IMAGE_FILE "image"

DfsRecord *
dfs_kube_copy_out (DfsKube *self, const char *id, const char *name, guint ttl,
                   GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = &self->driver.parent;
  g_autoptr (DfsSandboxInfo) source = dfs_kube_get (provider, id, cancellable, error);
  if (source == NULL || !dfs_kube_check_running (source, error))
    return NULL;
  g_autoptr (DfsRecord) draft = dfs_store_draft (&self->snapshots, name, ttl, cancellable, error);
  if (draft == NULL)
    return NULL;
  draft->source = g_strdup (source->name);
  g_autofree char *path = dfs_record_path (draft, IMAGE_FILE);
  const char *image = source->template ?: "";
  return dfs_replace_file (path, image, strlen (image), 0600, error)
                 && dfs_kube_pack (provider, id, draft, cancellable, error)
             ? g_steal_pointer (&draft)
             : NULL;
}

char *
dfs_kube_read_image (const DfsRecord *copy, GError **error)
{
  g_autofree char *path = dfs_record_path (copy, IMAGE_FILE);
  g_autoptr (GError) failure = NULL;
  char *image = NULL;
  if (!g_file_get_contents (path, &image, NULL, &failure))
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Delete it and make a new one",
              "Snapshot %s is damaged: %s", copy->info.name, failure->message);
  return image;
}

static DfsSnapshotInfo *
describe (const DfsRecord *record)
{
  const DfsSandboxInfo *info = &record->info;
  return dfs_snapshot_info_copy (&(DfsSnapshotInfo){ info->name, info->id, record->source, "disk",
                                                     info->created, info->expires });
}

DfsSnapshotInfo *
dfs_kube_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                   GCancellable *cancellable, GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  /* Listing frees the names of expired snapshots. */
  g_autoptr (GPtrArray) others = dfs_kube_list_snapshots (provider, cancellable, error);
  g_autoptr (DfsRecord) draft =
      others != NULL ? dfs_kube_copy_out (self, id, name, ttl, cancellable, error) : NULL;
  return draft != NULL && dfs_store_publish (&self->snapshots, draft, cancellable, error)
             ? describe (draft)
             : NULL;
}

GPtrArray *
dfs_kube_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) records = dfs_store_list (&((DfsKube *) provider)->snapshots, error);
  if (records == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  for (guint i = 0; i < records->len; i++)
    {
      const DfsRecord *record = records->pdata[i];
      if (record->info.expires == 0 || record->info.expires > dfs_real_time () / G_USEC_PER_SEC)
        g_ptr_array_add (list, describe (record));
      else
        dfs_kube_delete_snapshot (provider, record->info.id, cancellable, NULL);
    }
  return list;
}

gboolean
dfs_kube_delete_snapshot (DfsProvider *provider, const char *id, GCancellable *cancellable,
                          GError **error)
{
  return dfs_store_remove (&((DfsKube *) provider)->snapshots, id, NULL, NULL, cancellable, error);
}
