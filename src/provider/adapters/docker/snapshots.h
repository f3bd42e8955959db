/* Snapshots and forks, which are commits of a container. All are as in #DfsAdapter. */
#pragma once

#include "provider/provider.h"

DfsSnapshotInfo *dfs_docker_snapshot (DfsProvider *provider, const char *id, const char *name,
                                      guint ttl, GCancellable *cancellable, GError **error);
GPtrArray *dfs_docker_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                      GError **error);
gboolean dfs_docker_delete_snapshot (DfsProvider *provider, const char *snapshot_id,
                                     GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_docker_fork (DfsProvider *provider, const char *id,
                                 const DfsCreateRequest *request, GCancellable *cancellable,
                                 GError **error);
gboolean dfs_docker_delete_fork_origin (DfsProvider *provider, const char *name,
                                        GCancellable *cancellable, GError **error);
