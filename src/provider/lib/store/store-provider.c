#include "provider/lib/store/store-provider.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"

void
dfs_store_provider_init (DfsStoreProvider *self)
{
  const DfsProvider *provider = &self->parent;
  g_autofree char *state_dir = g_canonicalize_filename (provider->state_dir, NULL);
  char *folder = g_build_filename (state_dir, provider->adapter->name,
                                   provider->config->installation, provider->config->name, NULL);
  self->sandboxes = (DfsStore){ "sandbox", folder, g_build_filename (folder, ".limbo", NULL) };
  self->snapshots = (DfsStore){ "snapshot", g_build_filename (folder, ".snapshots", NULL),
                                g_build_filename (folder, ".snapshots", ".limbo", NULL) };
  self->parent.snapshot_kind = "disk";
}

void
dfs_store_provider_finalize (DfsStoreProvider *self)
{
  g_free (self->sandboxes.folder);
  g_free (self->sandboxes.limbo);
  g_free (self->snapshots.folder);
  g_free (self->snapshots.limbo);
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
  dfs_requirements_add (requirements, "writable state directory", met, detail,
                        "Make it writable, or choose another with state_dir");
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

static DfsSnapshotInfo *
snapshot_info (const DfsRecord *record)
{
  return dfs_snapshot_info_copy (&(DfsSnapshotInfo){
      .name = record->info.name,
      .id = record->info.id,
      .source = record->source,
      .kind = "disk",
      .created = record->info.created,
      .expires = record->info.expires,
  });
}

gboolean
dfs_store_provider_delete_snapshot (DfsProvider *provider, const char *id,
                                    GCancellable *cancellable, GError **error)
{
  DfsStoreProvider *self = (DfsStoreProvider *) provider;
  return dfs_store_remove (&self->snapshots, id, NULL, NULL, cancellable, error);
}

GPtrArray *
dfs_store_provider_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  DfsStoreProvider *self = (DfsStoreProvider *) provider;
  g_autoptr (GPtrArray) records = dfs_store_list (&self->snapshots, error);
  if (records == NULL)
    return NULL;
  GPtrArray *list = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  gint64 now = dfs_real_time () / G_USEC_PER_SEC;
  for (guint i = 0; i < records->len; i++)
    {
      const DfsRecord *record = records->pdata[i];
      if (record->info.expires != 0 && record->info.expires <= now)
        dfs_store_provider_delete_snapshot (provider, record->info.id, cancellable, NULL);
      else
        g_ptr_array_add (list, snapshot_info (record));
    }
  return list;
}

DfsSnapshotInfo *
dfs_store_provider_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                             DfsCopyFunc copy, GCancellable *cancellable, GError **error)
{
  DfsStoreProvider *self = (DfsStoreProvider *) provider;
  /* Listing frees the names of expired snapshots. */
  g_autoptr (GPtrArray) others = dfs_store_provider_list_snapshots (provider, cancellable, error);
  if (others == NULL)
    return NULL;
  g_autoptr (DfsRecord) source = dfs_store_get (&self->sandboxes, id, error);
  if (source == NULL)
    return NULL;
  g_autoptr (DfsRecord) draft = dfs_store_draft (&self->snapshots, name, ttl, cancellable, error);
  if (draft == NULL)
    return NULL;
  draft->source = g_strdup (source->info.name);
  if (!copy (provider, source, draft, cancellable, error)
      || !dfs_store_publish (&self->snapshots, draft, cancellable, error))
    return NULL;
  return snapshot_info (draft);
}
