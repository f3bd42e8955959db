/* A pod's working directory and $HOME, to and from two tars in a record's folder. They are never
 * unpacked on this machine, and pass in pieces, so their size costs no memory. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

gboolean dfs_kube_pack (DfsProvider *provider, const char *id, const DfsRecord *record,
                        GCancellable *cancellable, GError **error);

/* For a pod that was made as a copy. It then counts as started, or after a failure ends. */
gboolean dfs_kube_unpack (DfsProvider *provider, const char *id, const DfsRecord *record,
                          GCancellable *cancellable, GError **error);
