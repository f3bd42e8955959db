/* Scripts in a pod, through `kubectl exec`. These fit DfsAdapter. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

DfsPipes *dfs_kube_open (DfsProvider *provider, const char *id, const char *script,
                         GCancellable *cancellable, GError **error);
DfsPipes *dfs_kube_open_terminal (DfsProvider *provider, const char *id, const char *script,
                                  GCancellable *cancellable, GError **error);
void dfs_kube_explain (DfsProvider *provider, const char *id, const char *stderr_text,
                       GCancellable *cancellable, GError **error);

/* How long a stream may be silent before it counts as stalled, in microseconds. */
gint64 dfs_kube_get_silence (DfsProvider *provider);
