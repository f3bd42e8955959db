/* Finds containers, and reads what the engine says of one. */
#pragma once

#include "provider/adapters/docker/engine.h"

#define DFS_DOCKER_LABEL_NAME "dly.name"
#define DFS_DOCKER_LABEL_NONCE "dly.nonce"
#define DFS_DOCKER_LABEL_EXPIRES "dly.expires"
#define DFS_DOCKER_LABEL_TEMPLATE "dly.template"
#define DFS_DOCKER_LABEL_KEEPS "dly.keeps" /* it only keeps this snapshot's image in use */

/* A container ends this long after its TTL, so that a mount can first keep its pending changes. */
#define DFS_DOCKER_MARGIN_SECONDS 5

typedef enum
{
  DFS_CONTAINER_RUNNING,
  DFS_CONTAINER_PAUSED,
  DFS_CONTAINER_STOPPED, /* or never started */
  DFS_CONTAINER_GOING,
} DfsContainerState;

/* Labels cannot change, so an expiry that was moved is in the name.
 * @moved_expiry: 0 for none. Returns: (transfer full) */
char *dfs_container_name_for (DfsDocker *docker, const char *sandbox, gint64 moved_expiry);

const char *dfs_container_get_id (json_object *container);
const char *dfs_container_get_name (json_object *container);
DfsContainerState dfs_container_get_state (json_object *container);
gboolean dfs_container_is_ours (DfsDocker *docker, json_object *container);
/* @mount: one of a container's Mounts. One that is read-only or in memory holds no work. */
gboolean dfs_container_mount_holds_work (json_object *mount);
/* 0 for never, and for one that is not ours. */
gint64 dfs_container_get_expiry (DfsDocker *docker, json_object *container);
DfsSandboxInfo *dfs_container_describe (DfsDocker *docker, json_object *container);

/* These two remove a container of ours that is paused or stopped past its TTL, and call it gone. */

/* @id: or a name. Returns: (transfer full); or %NULL, with %DFS_ERROR_NOT_FOUND if it is gone */
json_object *dfs_containers_get (DfsDocker *docker, const char *id, GCancellable *cancellable,
                                 GError **error);
/* @filter: (nullable): an option of ps. Returns: (transfer full): an array */
json_object *dfs_containers_find (DfsDocker *docker, const char *filter, GCancellable *cancellable,
                                  GError **error);

/* One that is already gone is a success. */
gboolean dfs_containers_remove (DfsDocker *docker, const char *id, GCancellable *cancellable,
                                GError **error);

/* As in #DfsAdapter. */
GPtrArray *dfs_docker_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_docker_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                GError **error);
GPtrArray *dfs_docker_list_foreign (DfsProvider *provider, GCancellable *cancellable,
                                    GError **error);
DfsSandboxInfo *dfs_docker_find_foreign (DfsProvider *provider, const char *given,
                                         GCancellable *cancellable, GError **error);
