/* What the cloud adapters share for sandboxes that something else made. Their get gives such a
 * sandbox an empty name, so that nothing can take it for one of the pool's own. */
#pragma once

#include "provider/provider.h"

/* Adds @info to the result of list_foreign, under @name or else its id, unless it is gone or the
 * pool's own. Takes @info, which may be %NULL. */
void dfs_foreign_add (GPtrArray *infos, DfsSandboxInfo *info, const char *name);

/**
 * dfs_foreign_accept:
 * @info: (transfer full) (nullable): what the adapter's get gave for @given
 * @failure: why it gave nothing; may be unset if @given was not worth a request
 *
 * Returns: (transfer full): the result of find_foreign
 */
DfsSandboxInfo *dfs_foreign_accept (const char *service, const char *given, DfsSandboxInfo *info,
                                    GError **failure, GError **error);
