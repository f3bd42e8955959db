/* Starts, pauses and expires containers. */
#pragma once

#include "provider/adapters/docker/containers.h"

/* The variable that names the working directory, for an image that has none. */
#define DFS_DOCKER_WORKDIR_VARIABLE "DIFFERENTLY_WORKDIR"
#define DFS_DOCKER_WORKDIR "/workspace"

/* Returns: (transfer full): the file from which init.sh reads an expiry that was moved */
char *dfs_docker_expiry_file (const char *nonce);

/* Starts a container that was just made from an image, and sees that its user has a home and can
 * write to the working directory. */
gboolean dfs_docker_start_new (DfsDocker *docker, const char *id, GCancellable *cancellable,
                               GError **error);
/* Starts a container of ours whose files may be a user's, and sees that it has a working directory.
 */
gboolean dfs_docker_start (DfsDocker *docker, const char *id, GCancellable *cancellable,
                           GError **error);
/* Likewise for one that has stopped, as at a restart of the engine. Its expiry stays. */
gboolean dfs_docker_revive (DfsDocker *docker, json_object *container, GCancellable *cancellable,
                            GError **error);

/* Runs a repeatable script as root. A paused container runs for that long. */
gboolean dfs_docker_administer (DfsDocker *docker, json_object *container, const char *script,
                                GCancellable *cancellable, GError **error);

/* As in #DfsAdapter. */
gboolean dfs_docker_pause (DfsProvider *provider, const char *id, GCancellable *cancellable,
                           GError **error);
gboolean dfs_docker_resume (DfsProvider *provider, const char *id, GCancellable *cancellable,
                            GError **error);
gboolean dfs_docker_set_ttl (DfsProvider *provider, const char *id, guint ttl,
                             GCancellable *cancellable, GError **error);
