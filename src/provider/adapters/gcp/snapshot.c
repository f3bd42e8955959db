#include "provider/adapters/gcp/snapshot.h"

#include "provider/adapters/gcp/resource.h"
#include "provider/lib/cloud/fork.h"

/* A fork's snapshot has a name that no user can give, so no list shows it, and it expires by itself
 * if we cannot delete it. */
#define FORK_PREFIX ".fork-"
#define FORK_ID_LENGTH 16
#define FORK_SNAPSHOT_TTL 3600

static DfsSnapshotInfo *
describe (DfsGcp *self, json_object *item)
{
  const char *source = dfs_gcp_name_get_id (dfs_json_get_string (item, "sourceSandboxEnvironment"));
  char *source_name = source != NULL ? dfs_gcp_dup_listed_name (self, source) : NULL;
  DfsSnapshotInfo *info = g_new0 (DfsSnapshotInfo, 1);
  info->name = g_strdup (dfs_gcp_resource_get_name (self, item));
  info->id = g_strdup (dfs_gcp_item_get_id (item));
  info->source = source_name != NULL ? source_name : g_strdup (source);
  info->kind = self->parent.snapshot_kind;
  info->created = dfs_json_get_time (item, "createTime");
  info->expires = dfs_json_get_time (item, "expireTime");
  return info;
}

DfsSnapshotInfo *
dfs_gcp_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                  GCancellable *cancellable, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_autofree char *sandbox = dfs_gcp_resource_dup_path (self, DFS_KIND_SANDBOX, id, error);
  if (sandbox == NULL)
    return NULL;
  g_autofree char *path = g_strconcat (sandbox, ":snapshot", NULL);
  g_autoptr (json_object) body = json_object_new_object ();
  DfsGcpCreate create = {
    .kind = DFS_KIND_SNAPSHOT, .name = name, .path = path, .body = body, .ttl = ttl
  };
  g_autoptr (json_object) item = dfs_gcp_resource_create (self, &create, cancellable, error);
  return item != NULL ? describe (self, item) : NULL;
}

GPtrArray *
dfs_gcp_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_autoptr (GPtrArray) items = dfs_gcp_resource_list (self, DFS_KIND_SNAPSHOT, cancellable, error);
  if (items == NULL)
    return NULL;
  GPtrArray *snapshots = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  for (guint i = 0; i < items->len; i++)
    g_ptr_array_add (snapshots, describe (self, items->pdata[i]));
  return snapshots;
}

gboolean
dfs_gcp_delete_snapshot (DfsProvider *provider, const char *snapshot_id, GCancellable *cancellable,
                         GError **error)
{
  return dfs_gcp_resource_delete ((DfsGcp *) provider, DFS_KIND_SNAPSHOT, snapshot_id, cancellable,
                                  error);
}

DfsSandboxInfo *
dfs_gcp_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
              GCancellable *cancellable, GError **error)
{
  if (!dfs_gcp_resource_check_free ((DfsGcp *) provider, DFS_KIND_SANDBOX, request->name,
                                    cancellable, error))
    return NULL;
  g_autofree char *unique = dfs_random_id (FORK_ID_LENGTH);
  g_autofree char *name = g_strconcat (FORK_PREFIX, unique, NULL);
  g_autoptr (DfsSnapshotInfo) snapshot =
      dfs_gcp_snapshot (provider, id, name, FORK_SNAPSHOT_TTL, cancellable, error);
  if (snapshot == NULL)
    return NULL;
  return dfs_fork_from_snapshot (provider, snapshot, request, cancellable, error);
}
