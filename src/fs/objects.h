/* Pools, sandboxes, snapshots and files/ as entries of the tree. See #DfsKind for each function. */
#pragma once

#include "fs/entry.h"

gboolean dfs_find_pool (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error);
gboolean dfs_list_pools (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind, GArray *entries,
                         GCancellable *cancellable, GError **error);
gboolean dfs_sync_pools (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error);

gboolean dfs_find_sandbox (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                           GError **error);
gboolean dfs_list_sandboxes (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind,
                             GArray *entries, GCancellable *cancellable, GError **error);
gboolean dfs_make_sandbox (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                           GError **error);
gboolean dfs_remove_sandbox (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                             GError **error);
gboolean dfs_sync_sandbox (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                           GError **error);

gboolean dfs_find_snapshot (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                            GError **error);
gboolean dfs_list_snapshots (DfsFs *fs, const DfsTreeEntry *dir, const DfsKind *kind,
                             GArray *entries, GCancellable *cancellable, GError **error);
gboolean dfs_remove_snapshot (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                              GError **error);

gboolean dfs_find_files (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable, GError **error);
gboolean dfs_remove_files (DfsFs *fs, DfsTreeEntry *entry, GCancellable *cancellable,
                           GError **error);
