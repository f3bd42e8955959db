/* Finding, listing and deleting pods. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"
#include "provider/adapters/kubernetes/pod.h"

/* Deletes the pod @name at once, but only if it has @uid. One that is gone is a success. */
gboolean dfs_kube_delete_pod (DfsKube *self, const char *name, const char *uid, gboolean once,
                              GCancellable *cancellable, GError **error);

/* Returns: (transfer full): the pod, unless it is gone. With @once it makes a single attempt. */
json_object *dfs_kube_fetch (DfsKube *self, const DfsPodId *id, gboolean once,
                             GCancellable *cancellable, GError **error);
/* Likewise, as a sandbox. */
DfsSandboxInfo *dfs_kube_look (DfsKube *self, const char *id, gboolean once,
                               GCancellable *cancellable, GError **error);

/* Fails as a command would, unless it is running. */
gboolean dfs_kube_check_running (const DfsSandboxInfo *info, GError **error);

/* These fit DfsAdapter. */
GPtrArray *dfs_kube_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_kube_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                              GError **error);
gboolean dfs_kube_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                           GError **error);
DfsSandboxInfo *dfs_kube_find_foreign (DfsProvider *provider, const char *given,
                                       GCancellable *cancellable, GError **error);
GPtrArray *dfs_kube_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error);
