/* What the kernel's node ids stand for: a #DfsNode under files/, or a #DfsTreeEntry of the tree
 * above. An id is the pointer, tagged, and is valid until the kernel has forgotten each lookup. */
#pragma once

#include "fs/request.h"

typedef enum
{
  DFS_KIND_ROOT,
  DFS_KIND_STATS,
  DFS_KIND_ERRORS,
  DFS_KIND_POOLS,
  DFS_KIND_POOL,
  DFS_KIND_POOL_INFO,
  DFS_KIND_SNAPSHOTS,
  DFS_KIND_SNAPSHOT,
  DFS_KIND_SANDBOX,
  DFS_KIND_FILES,
  DFS_KIND_CTL,
  DFS_KIND_STATUS,
  DFS_KIND_INFO,
  DFS_KIND_STDOUT,
  DFS_KIND_STDERR,
  DFS_KIND_EXIT_CODE,
} DfsKind;

typedef struct
{
  DfsKind kind;
  const char *name;
  const char *pool;    /* nullable; by name, since a reload may replace the object */
  DfsSandbox *sandbox; /* nullable */
  DfsNode *root;       /* only for DFS_KIND_FILES */
  guint64 ino;         /* the st_ino, which stays the same however often it is looked up */
  guint64 parent_ino;
} DfsTreeEntry;

void dfs_inodes_init (DfsFs *fs);
/* Drops every reference that the kernel still held. */
void dfs_inodes_clear (DfsFs *fs);

/* These two count one lookup, and copy or reference what they keep. */
fuse_ino_t dfs_inodes_add_node (DfsFs *fs, DfsNode *node);
fuse_ino_t dfs_inodes_add_entry (DfsFs *fs, const DfsTreeEntry *entry);
void dfs_inodes_forget (DfsFs *fs, fuse_ino_t id, guint64 lookups);
/* Makes the next lookup of that st_ino give a new id. */
void dfs_inodes_retire_entry (DfsFs *fs, guint64 ino);

fuse_ino_t dfs_inodes_id_of_node (DfsNode *node);
/* files/ itself is both. Each returns %NULL if @id is not of its sort. */
const DfsTreeEntry *dfs_inodes_get_entry (fuse_ino_t id);
DfsNode *dfs_inodes_get_node (fuse_ino_t id);
