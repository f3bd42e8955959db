/* Sandboxes that something else made: attaching one, following it, and forgetting it. Nothing here
 * changes a sandbox at its provider. */
#pragma once

#include "pool/roster/roster.h"

/* As dfs_pool_attach(). */
DfsSandbox *dfs_attach (DfsRoster *roster, const char *name, const char *given, const char *root,
                        GCancellable *cancellable, GError **error);
/* Brings the roster in line with the record, and asks the provider about each sandbox in it. */
gboolean dfs_attach_refresh (DfsRoster *roster, GCancellable *cancellable, GError **error);
/* Pending changes land first. Those that cannot are kept as files, and reported. */
gboolean dfs_attach_forget (DfsRoster *roster, DfsSandbox *sandbox, GCancellable *cancellable,
                            GError **error);
/* As dfs_pool_list_foreign(). */
GPtrArray *dfs_attach_list_others (DfsRoster *roster, GCancellable *cancellable, GError **error);
