/* Snapshots and forks. These are the DfsAdapter functions of the same meaning. */
#pragma once

#include "provider/provider.h"

DfsSnapshotInfo *dfs_gcp_snapshot (DfsProvider *provider, const char *id, const char *name,
                                   guint ttl, GCancellable *cancellable, GError **error);
GPtrArray *dfs_gcp_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                   GError **error);
gboolean dfs_gcp_delete_snapshot (DfsProvider *provider, const char *snapshot_id,
                                  GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_gcp_fork (DfsProvider *provider, const char *id,
                              const DfsCreateRequest *request, GCancellable *cancellable,
                              GError **error);
