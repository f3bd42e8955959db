/* Snapshots in a store on this machine. The adapter decides which files each one holds. */
#pragma once

#include "provider/lib/store/store.h"

/* Deletes those that have expired.
 * Returns: (transfer full) (element-type DfsSnapshotInfo): the others */
GPtrArray *dfs_store_list_snapshots (DfsStore *self, GCancellable *cancellable, GError **error);

/* Fills the folder of @draft with the files of the sandbox @id, and sets its source. */
typedef gboolean (*DfsCopyFunc) (DfsProvider *provider, const char *id, DfsRecord *draft,
                                 GCancellable *cancellable, GError **error);

DfsSnapshotInfo *dfs_store_take_snapshot (DfsStore *self, DfsProvider *provider, const char *id,
                                          const char *name, guint ttl, DfsCopyFunc copy,
                                          GCancellable *cancellable, GError **error);
