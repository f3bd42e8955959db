/* What adapters that keep their own records have in common. */
#pragma once

#include "provider/local/store.h"

/* The start of such an adapter's struct. */
typedef struct
{
  DfsProvider parent;
  DfsStore sandboxes;
  DfsStore snapshots;
} DfsStoredProvider;

/* Touches no file. */
void dfs_stored_init (DfsStoredProvider *self);
void dfs_stored_finalize (DfsStoredProvider *self);
void dfs_stored_check (DfsStoredProvider *self, GPtrArray *requirements);

/* Fails with the first requirement of the adapter's check that is not met. */
gboolean dfs_stored_ensure_ready (DfsProvider *provider, GError **error);

/* Fills the folder of @draft with the state of @source. */
typedef gboolean (*DfsCopyFunc) (DfsProvider *provider, const DfsRecord *source,
                                 const DfsRecord *draft, GCancellable *cancellable, GError **error);

DfsSnapshotInfo *dfs_stored_snapshot (DfsProvider *provider, const char *id, const char *name,
                                      guint ttl, DfsCopyFunc copy, GCancellable *cancellable,
                                      GError **error);

/* These fit DfsAdapter. */
GPtrArray *dfs_stored_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_stored_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                GError **error);
GPtrArray *dfs_stored_list_snapshots (DfsProvider *provider, GCancellable *cancellable,
                                      GError **error);
gboolean dfs_stored_delete_snapshot (DfsProvider *provider, const char *id,
                                     GCancellable *cancellable, GError **error);
