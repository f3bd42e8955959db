/* From libfuse's callbacks to the handlers of files/ and of the tree above it. */
#pragma once

#include "fs/request.h"

/* What a node can do. An operation that is %NULL gets EPERM. */
typedef struct
{
  DfsHandler lookup;
  DfsHandler getattr;
  DfsHandler setattr;
  DfsHandler access;
  DfsHandler readlink;
  DfsHandler statfs;
  DfsHandler make; /* mkdir, mknod and symlink */
  DfsHandler create;
  DfsHandler link;
  DfsHandler rename;
  DfsHandler unlink;
  DfsHandler rmdir;
  DfsHandler open;
  DfsHandler opendir;
  DfsHandler fsync;
} DfsNodeOps;

extern const DfsNodeOps dfs_files_ops;
extern const DfsNodeOps dfs_tree_ops;
/* Only getattr, access and opendir; see removal.h. */
extern const DfsNodeOps dfs_hidden_dir_ops;

extern const struct fuse_lowlevel_ops dfs_fuse_ops;
