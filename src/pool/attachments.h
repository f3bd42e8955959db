/* The record of a pool's attached sandboxes: a note for each name, which every mount and command
 * with the same state directory shares. Thread-safe. */
#pragma once

#include "base/config/files.h"
#include "provider/provider.h"

/* A sandbox that something else made, under a name of ours. */
typedef struct
{
  char *name;
  char *id;
  char *root; /* nullable: overrides the pool's */
} DfsAttachment;

DfsAttachment *dfs_attachment_copy (const DfsAttachment *self);
void dfs_attachment_free (DfsAttachment *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsAttachment, dfs_attachment_free)

typedef struct DfsAttachments DfsAttachments;

/* Touches no file. @provider must outlive the result. */
DfsAttachments *dfs_attachments_new (DfsProvider *provider);
void dfs_attachments_free (DfsAttachments *self);

/* Returns: (transfer full) (element-type DfsAttachment) */
GPtrArray *dfs_attachments_list (DfsAttachments *self);
gboolean dfs_attachments_have_name (DfsAttachments *self, const char *name);
/* Whether the note under its name is still of this sandbox and this root. */
gboolean dfs_attachments_contain (DfsAttachments *self, const DfsAttachment *attachment);

/* Keeps others from changing the record until the result is closed. Never hold it across a
 * request. Returns -1 on failure. */
DfsFd dfs_attachments_lock (DfsAttachments *self, GCancellable *cancellable, GError **error);
/* Needs the lock. */
gboolean dfs_attachments_add (DfsAttachments *self, const DfsAttachment *attachment,
                              GError **error);
/* Takes the lock. One that is not there is a success. */
gboolean dfs_attachments_remove (DfsAttachments *self, const DfsAttachment *attachment,
                                 GCancellable *cancellable, GError **error);

/* A command that forgets a sandbox cannot deal with its journal. This mark tells the next mount
 * not to wait for the sandbox to show up in the pool. */
gboolean dfs_attachments_mark_detached (DfsAttachments *self, const char *id, GError **error);
gboolean dfs_attachments_was_detached (DfsAttachments *self, const char *id);
/* Removes the marks of all but the set @kept_ids. */
void dfs_attachments_prune_detached (DfsAttachments *self, GHashTable *kept_ids);
