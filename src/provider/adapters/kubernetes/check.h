/* What a pool needs of this machine and of its cluster. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

/* Fits DfsAdapter. Without an image or a podTemplate, it asks no cluster. */
void dfs_kube_check (DfsProvider *provider, GPtrArray *requirements);
