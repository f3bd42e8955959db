/* The base of adapters that have no server to list their sandboxes, and so keep them in a store. */
#pragma once

#include "provider/lib/store/snapshots.h"

/* The start of such an adapter's struct. */
typedef struct
{
  DfsProvider parent;
  DfsStore sandboxes;
  DfsStore snapshots;
} DfsStoreProvider;

/* Touches no file. */
void dfs_store_provider_init (DfsStoreProvider *self);
void dfs_store_provider_finalize (DfsStoreProvider *self);
void dfs_store_provider_check (DfsStoreProvider *self, GPtrArray *requirements);

/* Fails with the first requirement of the adapter's check that is not met. */
gboolean dfs_store_provider_ensure_ready (DfsProvider *provider, GError **error);

/* These fit DfsAdapter. */
GPtrArray *dfs_store_provider_list (DfsProvider *provider, GCancellable *cancellable,
                                    GError **error);
DfsSandboxInfo *dfs_store_provider_get (DfsProvider *provider, const char *id,
                                        GCancellable *cancellable, GError **error);
GPtrArray *dfs_store_provider_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                              GError **error);
gboolean dfs_store_provider_delete_snapshot (DfsProvider *provider, const char *id,
                                             GCancellable *cancellable, GError **error);
