/* The contents of the generated, read-only files, such as info. Each is a #DfsTextFunc. */
#pragma once

#include "fs/entry.h"

char *dfs_text_of_stats (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                         GError **error);
char *dfs_text_of_errors (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                          GError **error);
char *dfs_text_of_audit (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                         GError **error);
char *dfs_text_of_pool (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                        GError **error);
char *dfs_text_of_snapshot (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                            GError **error);
char *dfs_text_of_sandbox (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                           GError **error);
char *dfs_text_of_status (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                          GError **error);
char *dfs_text_of_known_status (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                                GError **error);
char *dfs_text_of_exit_code (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                             GError **error);
