/* Google's resources, sandboxes and snapshots alike, under unique names. Google lets display names
 * repeat and has no create that is safe to resend, so the rule is ours: of all that have a name,
 * the oldest owns it. */
#pragma once

#include "provider/adapters/gcp/api.h"

typedef struct
{
  DfsResourceKind kind;
  const char *name;
  const char *path;  /* to POST to */
  json_object *body; /* displayName, owner and ttl are added to it */
  gint64 ttl;        /* seconds; 0 leaves it to Google */
  DfsAcceptedFunc accepted;
  gpointer accepted_data;
} DfsGcpCreate;

/* Returns: (transfer full): the resource name; or %NULL if a key is missing or @id is no ID */
char *dfs_gcp_resource_dup_path (DfsGcp *self, DfsResourceKind kind, const char *id,
                                 GError **error);

/* An @item's display name without this installation's prefix. */
const char *dfs_gcp_resource_get_name (DfsGcp *self, json_object *item);
DfsState dfs_gcp_resource_get_state (json_object *item);

/* Returns: (transfer full) (element-type json_object): the owner of each valid name */
GPtrArray *dfs_gcp_resource_list (DfsGcp *self, DfsResourceKind kind, GCancellable *cancellable,
                                  GError **error);
/* Returns: (transfer full): the resource; one that is on its way out is %DFS_ERROR_NOT_FOUND */
json_object *dfs_gcp_resource_get (DfsGcp *self, DfsResourceKind kind, const char *id,
                                   GCancellable *cancellable, GError **error);
/* Fails with %DFS_ERROR_EXISTS if @name is taken. */
gboolean dfs_gcp_resource_check_free (DfsGcp *self, DfsResourceKind kind, const char *name,
                                      GCancellable *cancellable, GError **error);
/* Returns: (transfer full): the new resource, once it owns its name. It may still be starting. */
json_object *dfs_gcp_resource_create (DfsGcp *self, const DfsGcpCreate *create,
                                      GCancellable *cancellable, GError **error);
gboolean dfs_gcp_resource_delete (DfsGcp *self, DfsResourceKind kind, const char *id,
                                  GCancellable *cancellable, GError **error);

/* Returns: (transfer full) (nullable): the name that the latest list gave to sandbox @id */
char *dfs_gcp_dup_listed_name (DfsGcp *self, const char *id);
