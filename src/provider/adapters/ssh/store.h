/* The sandboxes and snapshots that store.sh keeps on the host. These are the adapter's functions.
 */
#pragma once

#include "provider/provider.h"

#define DFS_SSH_SANDBOXES "sandboxes"

GPtrArray *dfs_ssh_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_ssh_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                             GError **error);
DfsSandboxInfo *dfs_ssh_create (DfsProvider *provider, const DfsCreateRequest *request,
                                GCancellable *cancellable, GError **error);
gboolean dfs_ssh_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                          GError **error);
gboolean dfs_ssh_set_ttl (DfsProvider *provider, const char *id, guint ttl,
                          GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_ssh_fork (DfsProvider *provider, const char *id,
                              const DfsCreateRequest *request, GCancellable *cancellable,
                              GError **error);
DfsSandboxInfo *dfs_ssh_restore (DfsProvider *provider, const char *id,
                                 const DfsCreateRequest *request, GCancellable *cancellable,
                                 GError **error);
DfsSnapshotInfo *dfs_ssh_snapshot (DfsProvider *provider, const char *id, const char *name,
                                   guint ttl, GCancellable *cancellable, GError **error);
GPtrArray *dfs_ssh_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                   GError **error);
gboolean dfs_ssh_delete_snapshot (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                  GError **error);
