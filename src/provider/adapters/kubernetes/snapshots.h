/* Snapshots of a pod's files, kept in the state directory. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

/* A #DfsCopyFunc. It saves the name of the sandbox's image with its files. */
gboolean dfs_kube_copy_out (DfsProvider *provider, const char *id, DfsRecord *draft,
                            GCancellable *cancellable, GError **error);
char *dfs_kube_read_image (const DfsRecord *copy, GError **error);

/* These fit DfsAdapter. */
DfsSnapshotInfo *dfs_kube_snapshot (DfsProvider *provider, const char *id, const char *name,
                                    guint ttl, GCancellable *cancellable, GError **error);
GPtrArray *dfs_kube_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                    GError **error);
gboolean dfs_kube_delete_snapshot (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                   GError **error);
