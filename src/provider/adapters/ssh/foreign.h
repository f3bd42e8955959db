/* Folders on the host that are not the pool's, for attach. These are the adapter's functions. */
#pragma once

#include "provider/provider.h"

DfsSandboxInfo *dfs_ssh_find_foreign (DfsProvider *provider, const char *given,
                                      GCancellable *cancellable, GError **error);
GPtrArray *dfs_ssh_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error);
