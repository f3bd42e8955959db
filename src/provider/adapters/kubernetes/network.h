/* Keeping pods off the network, with a label and a NetworkPolicy that selects it. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

#define DFS_KUBE_NETWORK_LABEL "differentlyfs/network"
#define DFS_KUBE_NO_NETWORK "none"

/* Makes the namespace's policy if it is missing. Fails if that is not allowed, or if the policy has
 * been changed so that it lets traffic through. */
gboolean dfs_kube_ensure_policy (DfsKube *self, GCancellable *cancellable, GError **error);

/* Fits DfsAdapter. */
gboolean dfs_kube_verify_no_network (DfsProvider *provider, const char *id,
                                     GCancellable *cancellable, GError **error);
