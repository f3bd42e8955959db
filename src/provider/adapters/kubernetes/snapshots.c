#include "provider/adapters/kubernetes/snapshots.h"

#include "provider/adapters/kubernetes/archive.h"
#include "provider/adapters/kubernetes/pods.h"
#include "provider/lib/store/snapshots.h"

#define IMAGE_FILE "image"

gboolean
dfs_kube_copy_out (DfsProvider *provider, const char *id, DfsRecord *draft,
                   GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandboxInfo) source = dfs_kube_get (provider, id, cancellable, error);
  if (source == NULL || !dfs_kube_check_running (source, error))
    return FALSE;
  draft->source = g_strdup (source->name);
  g_autofree char *path = dfs_record_path (draft, IMAGE_FILE);
  const char *image = source->template ?: "";
  return dfs_replace_file (path, image, strlen (image), 0600, error)
         && dfs_kube_pack (provider, id, draft, cancellable, error);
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

DfsSnapshotInfo *
dfs_kube_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                   GCancellable *cancellable, GError **error)
{
  return dfs_store_take_snapshot (&((DfsKube *) provider)->snapshots, provider, id, name, ttl,
                                  dfs_kube_copy_out, cancellable, error);
}

GPtrArray *
dfs_kube_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  return dfs_store_list_snapshots (&((DfsKube *) provider)->snapshots, cancellable, error);
}

gboolean
dfs_kube_delete_snapshot (DfsProvider *provider, const char *id, GCancellable *cancellable,
                          GError **error)
{
  return dfs_store_remove (&((DfsKube *) provider)->snapshots, id, cancellable, error);
}
