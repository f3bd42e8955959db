/* What a mount's pool does for a `differently` command that shares its state directory. */
#pragma once

#include "pool/pool.h"

/* The barrier of the sandbox @name. It outlasts a reload, and sends no
 * request unless changes are pending. */
gboolean dfs_pool_sync_sandbox (DfsPool *self, const char *name, GCancellable *cancellable,
                                GError **error);

/* Makes the next use of a sandbox see what the command has done to it.
 * @seen: the sandbox as the command last knew it. The provider is asked only if the pool disagrees.
 * @files_changed: whether its files and jobs must be revalidated */
void dfs_pool_catch_up (DfsPool *self, const DfsSandboxInfo *seen, gboolean files_changed,
                        GCancellable *cancellable);

/* Likewise for a snapshot that the command has made or deleted. */
void dfs_pool_catch_up_snapshot (DfsPool *self, const DfsSnapshotInfo *info, gboolean deleted,
                                 GCancellable *cancellable);

/* Makes the next use of the sandbox list or the snapshot list ask the provider. */
void dfs_pool_expire_lists (DfsPool *self, GCancellable *cancellable);
