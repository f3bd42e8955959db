/* A pool's snapshots by name. Thread-safe. What takes @cancellable uses a list at most 5 s old. */
#pragma once

#include "pool/context.h"

typedef struct DfsSnapshots DfsSnapshots;

DfsSnapshots *dfs_snapshots_new (const DfsPoolContext *context);
void dfs_snapshots_free (DfsSnapshots *self);

/* Makes the next use ask the provider. */
void dfs_snapshots_expire (DfsSnapshots *self);

/* Returns: (transfer full) (element-type DfsSnapshotInfo): as last known, sorted by name */
GPtrArray *dfs_snapshots_peek (DfsSnapshots *self);
GPtrArray *dfs_snapshots_list (DfsSnapshots *self, GCancellable *cancellable, GError **error);
/* Returns: (transfer full): or %DFS_ERROR_NOT_FOUND */
DfsSnapshotInfo *dfs_snapshots_find (DfsSnapshots *self, const char *name,
                                     GCancellable *cancellable, GError **error);

/* Reserves @name for a new snapshot of @sandbox, or a default name if it is %NULL.
 * Returns: (transfer full): the name, which the caller must pass to dfs_snapshots_complete() */
char *dfs_snapshots_reserve (DfsSnapshots *self, const char *sandbox, const char *name,
                             GCancellable *cancellable, GError **error);
/* Takes @info, which is %NULL if the snapshot failed. */
void dfs_snapshots_complete (DfsSnapshots *self, const char *name, DfsSnapshotInfo *info);
gboolean dfs_snapshots_delete (DfsSnapshots *self, const char *name, GCancellable *cancellable,
                               GError **error);
/* Records that a snapshot was just made or deleted, which a lagging list must not undo. */
void dfs_snapshots_note_change (DfsSnapshots *self, const DfsSnapshotInfo *info, gboolean deleted);
