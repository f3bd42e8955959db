/* A new sandbox, from the request to its first answer. */
#pragma once

#include "pool/parts.h"
#include "pool/pool.h"

/* As dfs_pool_create(), or a fork of @source if that is not %NULL. */
DfsSandbox *dfs_create_sandbox (const DfsPoolParts *pool, const DfsCreateOptions *options,
                                DfsSandbox *source, GCancellable *cancellable, GError **error);
