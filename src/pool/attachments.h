/* A pool's attached sandboxes, as their records have them. Every mount and command with the same
 * state directory shares them. Thread-safe. */
#pragma once

#include "gate/locks.h"
#include "gate/record.h"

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

/* Returns: (transfer full) (element-type DfsAttachment) */
GPtrArray *dfs_attachments_list (DfsProvider *provider);
gboolean dfs_attachments_have_name (DfsProvider *provider, const char *name);
/* Whether the record under its name is still of this sandbox and this root. */
gboolean dfs_attachments_contain (DfsProvider *provider, const DfsAttachment *attachment);

/* Keeps others from attaching and detaching until the result is closed. Never hold it across a
 * request. Returns -1 on failure. */
DfsFd dfs_attachments_lock (DfsProvider *provider, GCancellable *cancellable, GError **error);
/* Needs the lock. */
gboolean dfs_attachments_add (DfsProvider *provider, const DfsAttachment *attachment,
                              GError **error);
/* Takes the lock. One that is not there is a success. */
gboolean dfs_attachments_remove (DfsProvider *provider, const DfsAttachment *attachment,
                                 GCancellable *cancellable, GError **error);

/* A command that forgets a sandbox cannot deal with its journal. This mark tells the next mount
 * not to wait for the sandbox to show up in the pool. */
gboolean dfs_attachments_mark_detached (DfsProvider *provider, const DfsAttachment *attachment,
                                        GError **error);
gboolean dfs_attachments_was_detached (DfsProvider *provider, const char *name, const char *id);
/* Removes the marks of all but the set @kept_names. */
void dfs_attachments_prune_detached (DfsProvider *provider, GHashTable *kept_names);
