/* E2B's sandboxes that this installation did not make. */
#pragma once

#include "provider/adapters/e2b/e2b.h"

DfsSandboxInfo *dfs_e2b_find_foreign (DfsProvider *provider, const char *given,
                                      GCancellable *cancellable, GError **error);
GPtrArray *dfs_e2b_list_foreign (DfsProvider *provider, GCancellable *cancellable, GError **error);
