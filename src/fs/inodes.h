/* What the kernel's node ids stand for: a #DfsNode under files/, or a #DfsTreeEntry of the tree
 * above. An id is the pointer, tagged, and is valid until the kernel has forgotten each lookup. */
#pragma once

#include "fs/entry.h"

void dfs_inodes_init (DfsFs *fs, const DfsKind *root);
/* Drops every reference that the kernel still held. */
void dfs_inodes_clear (DfsFs *fs);

/* These two count one lookup. The first references @node; the second takes what @entry holds. */
fuse_ino_t dfs_inodes_add_node (DfsFs *fs, DfsNode *node);
fuse_ino_t dfs_inodes_add_entry (DfsFs *fs, DfsTreeEntry *entry);
void dfs_inodes_forget (DfsFs *fs, fuse_ino_t id, guint64 lookups);
/* Makes the next lookup of the entry with this st_ino return a new node id. */
void dfs_inodes_invalidate_entry (DfsFs *fs, guint64 ino);
/* Returns: (transfer full) (element-type DfsNode): all that the kernel knows, each files/ too */
GPtrArray *dfs_inodes_ref_nodes (DfsFs *fs);

fuse_ino_t dfs_inodes_id_of_node (DfsNode *node);
/* Also right for a cache's root, which the kernel knows as files/. */
fuse_ino_t dfs_inodes_id_of_dir (DfsFs *fs, DfsNode *dir);
/* files/ itself is both. Each returns %NULL if @id is not of its sort. */
DfsTreeEntry *dfs_inodes_get_entry (fuse_ino_t id);
DfsNode *dfs_inodes_get_node (fuse_ino_t id);
