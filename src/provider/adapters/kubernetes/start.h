/* Making a pod, and waiting until it runs. These fit DfsAdapter. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

DfsSandboxInfo *dfs_kube_create (DfsProvider *provider, const DfsCreateRequest *request,
                                 GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_kube_fork (DfsProvider *provider, const char *id,
                               const DfsCreateRequest *request, GCancellable *cancellable,
                               GError **error);
