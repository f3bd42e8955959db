/* Moves any amount of data into a scratch file, in parallel pieces and bounded memory. */
#pragma once

#include "shell/remote.h"
#include "shell/write/change.h"

/* A longer extent may get pieces of its own. */
#define DFS_MAX_SHARED_EXTENT_BYTES ((guint64) 8 * 1024 * 1024)

typedef struct DfsUpload DfsUpload;

DfsUpload *dfs_upload_new (DfsRemote *remote, DfsProbe *probe, GCancellable *cancellable);
/* Before any data: @name starts the pieces' paths, relative to the scratch directory. It must need
 * no quoting. */
void dfs_upload_set_name (DfsUpload *self, const char *name);
/* Waits for the pieces that are under way. */
void dfs_upload_free (DfsUpload *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsUpload, dfs_upload_free)

/* Blocks while too many pieces are under way. A full disk in the sandbox is ENOSPC. */
gboolean dfs_upload_write (DfsUpload *self, const void *data, gsize size, GError **error);
gboolean dfs_upload_write_extent (DfsUpload *self, const DfsExtent *extent, GError **error);
/* For a writer that pauses: sends what is held back, once the link is free. Another thread may end
 * that wait, also beforehand. */
void dfs_upload_send_when_idle (DfsUpload *self);
void dfs_upload_stop_waiting (DfsUpload *self);

/**
 * dfs_upload_finish:
 * @room: how much of the next call's body the text may take; data that fits costs no request
 *
 * The text defines the shell function `dfs_unpack FILE`, which checks the pieces, joins them as
 * FILE and removes them. It works once. It returns 0; 1 if FILE cannot be written, with the cause
 * on stderr; or 2 if pieces are missing or damaged, and then the data must be uploaded again.
 *
 * Returns: (transfer full): shell text for the body of a #DfsCall
 */
char *dfs_upload_finish (DfsUpload *self, gsize room, GError **error);
