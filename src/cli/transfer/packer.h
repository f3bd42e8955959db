/* Writes a tree as a tar stream for dfs_receive in carry.sh. Missing parent folders are added. */
#pragma once

#include "cli/transfer/entry.h"

typedef struct DfsPacker DfsPacker;
typedef gboolean (*DfsWriteFunc) (gpointer data, const void *bytes, gsize size, GError **error);

DfsPacker *dfs_packer_new (DfsWriteFunc write, gpointer data);
void dfs_packer_free (DfsPacker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPacker, dfs_packer_free)

void dfs_packer_set_tally (DfsPacker *self, DfsTally *tally);

/* A file's content must follow, in calls of dfs_packer_write() that add up to its size. */
gboolean dfs_packer_add (DfsPacker *self, const DfsTreeEntry *entry, GError **error);
/* @bytes: (nullable): %NULL stands for zeros */
gboolean dfs_packer_write (DfsPacker *self, const void *bytes, gsize size, GError **error);

/* Adds a file that holds @content, with the present time. */
gboolean dfs_packer_add_bytes (DfsPacker *self, const char *path, guint mode, const void *content,
                               gsize size, GError **error);
/* Adds what @source is on this machine, as @path. It follows no final symlink, and does not enter a
 * folder. If @source cannot be opened, the error is in %DFS_ERRNO and the archive is intact. */
gboolean dfs_packer_add_from_disk (DfsPacker *self, const char *path, const char *source,
                                   GError **error);

/* Writes the last member, without which the sandbox takes the archive for a cut one. */
gboolean dfs_packer_finish (DfsPacker *self, GError **error);
