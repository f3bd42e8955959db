/* Uploads the start of the next batch's data while the current batch is committed, so that the link
 * is not idle meanwhile. The next batch is planned afresh once the outcome is known, and takes over
 * the upload only if its data starts with the very same bytes. */
#pragma once

#include "shell/write/planner.h"

/* The changes of @spec must stay as they are until dfs_early_upload_stop().
 * Returns %NULL if there is too little to send. */
DfsEarlyUpload *dfs_early_upload_start (DfsRemote *remote, DfsProbe *probe,
                                        const DfsBatchSpec *spec, GCancellable *cancellable);
/* Returns soon. Pieces that are under way go on. */
void dfs_early_upload_stop (DfsEarlyUpload *self);
/* Only once it is stopped. It waits for those pieces. */
void dfs_early_upload_free (DfsEarlyUpload *self);

/* Only once it is stopped.
 * Returns: (transfer full) (nullable): an upload that has the first @out_parts parts of @plan */
DfsUpload *dfs_early_upload_take (DfsEarlyUpload *self, DfsPlan *plan, guint *out_parts);
