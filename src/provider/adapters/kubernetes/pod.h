/* What a pod's JSON says of a sandbox. Nothing here calls the cluster. */
#pragma once

#include "provider/provider.h"

#define DFS_POD_FORMAT "1"
#define DFS_POD_FORMAT_LABEL "differentlyfs/format"
#define DFS_POD_SCOPE_LABEL "differentlyfs/scope"
#define DFS_POD_NAME_NOTE "differentlyfs/name"
#define DFS_POD_CONTAINER_NOTE "differentlyfs/container"
#define DFS_POD_TTL_NOTE "differentlyfs/ttl"
#define DFS_POD_REQUEST_NOTE "differentlyfs/request"

/* The cluster ends a pod this long after its TTL, so that a mount ends it first, and says why. */
#define DFS_POD_TTL_MARGIN_SECONDS 10

/* A sandbox's id is POD:CONTAINER:UID. */
typedef struct
{
  char *pod;
  char *container;
  char *uid;
} DfsPodId;

/* Fails with %DFS_ERROR_NOT_FOUND for what is no such id. */
DfsPodId *dfs_pod_id_parse (const char *id, GError **error);
void dfs_pod_id_free (DfsPodId *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPodId, dfs_pod_id_free)

/* Returns: (transfer full): the name of the pod of @sandbox. Since it is always the same, the
 *   cluster itself refuses a second sandbox of that name. */
char *dfs_pod_name_for (const char *scope, const char *sandbox);

/* Returns: (transfer none) (nullable): the object in the array @items whose @key is @value */
json_object *dfs_pod_find_item (json_object *items, const char *key, const char *value);

/* These give %NULL for what is absent. Results belong to @pod. */
const char *dfs_pod_get_name (json_object *pod);
const char *dfs_pod_get_uid (json_object *pod);
const char *dfs_pod_get_label (json_object *pod, const char *key);
const char *dfs_pod_get_annotation (json_object *pod, const char *key);
json_object *dfs_pod_get_containers (json_object *pod);
json_object *dfs_pod_find_container (json_object *pod, const char *name);
/* The sandbox's container, or in another's pod the one that `kubectl exec` would choose. */
const char *dfs_pod_get_main_container (json_object *pod);

gboolean dfs_pod_is_being_deleted (json_object *pod);
/* Whether the cluster has ended a sandbox at its TTL, which leaves the pod's record behind, or has
 * not started it by then. */
gboolean dfs_pod_has_expired (json_object *pod);
/* Expired or being deleted. One that is being evicted is not gone yet, so that it can say why. */
gboolean dfs_pod_is_gone (json_object *pod);
gboolean dfs_pod_runs (json_object *pod, const char *container);
/* Whether the cluster keeps trying to start it, so that an error may be transient. */
gboolean dfs_pod_may_recover (json_object *pod, const char *container);

/* Returns: (transfer full): @container as a sandbox, which may be gone. Unless the pod has the
 *   label @scope, its name is POD or POD:CONTAINER. */
DfsSandboxInfo *dfs_pod_describe (json_object *pod, const char *container, const char *scope);
