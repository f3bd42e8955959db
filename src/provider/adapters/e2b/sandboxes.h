/* Making, finding and deleting E2B sandboxes, whose names are in their metadata. */
#pragma once

#include "provider/adapters/e2b/e2b.h"

/* Sandboxes and snapshots are paged alike. */
extern const DfsPaging dfs_e2b_paging;

GPtrArray *dfs_e2b_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_e2b_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                             GError **error);
DfsSandboxInfo *dfs_e2b_create (DfsProvider *provider, const DfsCreateRequest *request,
                                GCancellable *cancellable, GError **error);
gboolean dfs_e2b_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                          GError **error);

/* Returns %NULL if @sandbox is malformed. One that is not ours has an empty name. */
DfsSandboxInfo *dfs_e2b_parse (DfsE2b *self, json_object *sandbox);
gboolean dfs_e2b_find_network (DfsProvider *provider, DfsSandboxInfo *info,
                               GCancellable *cancellable, GError **error);
