#include "provider/lib/store/store-provider.h"

#include <errno.h>
#include <unistd.h>

void
dfs_store_provider_init (DfsStoreProvider *self)
{
  dfs_store_init_sandboxes (&self->sandboxes, &self->parent);
  dfs_store_init_snapshots (&self->snapshots, &self->parent);
  self->parent.snapshot_kind = "disk";
}

void
dfs_store_provider_finalize (DfsStoreProvider *self)
{
  dfs_store_clear (&self->sandboxes);
  dfs_store_clear (&self->snapshots);
}

void
dfs_store_provider_check (DfsStoreProvider *self, GPtrArray *requirements)
{
  g_autofree char *path = g_strdup (self->sandboxes.folder);
  while (access (path, F_OK) != 0 && errno == ENOENT)
    {
      g_autofree char *missing = path;
      path = g_path_get_dirname (missing);
    }
  gboolean met = access (path, W_OK | X_OK) == 0;
  g_autofree char *detail = met ? g_strdup (self->parent.state_dir)
                                : g_strdup_printf ("%s: %s", path, g_strerror (errno));
  dfs_requirements_add (
      requirements, "writable state directory", met, detail,
      "Make it writable, or choose another with --state-dir, or a mount's state_dir");
}

gboolean
dfs_store_provider_ensure_ready (DfsProvider *provider, GError **error)
{
  g_autoptr (GPtrArray) requirements = dfs_provider_check (provider);
  for (guint i = 0; i < requirements->len; i++)
    {
      const DfsRequirement *need = requirements->pdata[i];
      if (!need->met)
        return dfs_fail (error, DFS_ERROR_CONFIG, need->remedy, "Pool %s lacks the %s: %s",
                         provider->config->name, need->what, need->detail);
    }
  return TRUE;
}

GPtrArray *
dfs_store_provider_list (DfsProvider *provider, GCancellable *cancellable G_GNUC_UNUSED,
                         GError **error)
{
  DfsStoreProvider *self = (DfsStoreProvider *) provider;
  g_autoptr (GPtrArray) records = dfs_store_list (&self->sandboxes, error);
  if (records == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_info_free);
  for (guint i = 0; i < records->len; i++)
    g_ptr_array_add (list, dfs_sandbox_info_copy (&((DfsRecord *) records->pdata[i])->info));
  return list;
}

DfsSandboxInfo *
dfs_store_provider_get (DfsProvider *provider, const char *id,
                        GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  DfsStoreProvider *self = (DfsStoreProvider *) provider;
  g_autoptr (DfsRecord) record = dfs_store_get (&self->sandboxes, id, error);
  return record != NULL ? dfs_sandbox_info_copy (&record->info) : NULL;
}

GPtrArray *
dfs_store_provider_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  return dfs_store_list_snapshots (&((DfsStoreProvider *) provider)->snapshots, cancellable, error);
}

gboolean
dfs_store_provider_delete_snapshot (DfsProvider *provider, const char *id,
                                    GCancellable *cancellable, GError **error)
{
  return dfs_store_remove (&((DfsStoreProvider *) provider)->snapshots, id, cancellable, error);
}
