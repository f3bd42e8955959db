/* One mount, from start to end. */
#pragma once

#include "pool/pools.h"

#define DFS_FS_TYPE "differentlyfs"

struct fuse_args;
typedef struct DfsFs DfsFs;

/* @fuse_args: FUSE's own options. Starts no thread. */
DfsFs *dfs_fs_new (struct fuse_args *fuse_args, const char *mountpoint, const char *state_dir,
                   GError **error);
/* Free the pools first, since they may send notifications to the kernel. */
void dfs_fs_free (DfsFs *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsFs, dfs_fs_free)

/* The find_own_path of #DfsCacheOptions. */
const char *dfs_fs_find_own_path (const char *target, const char *pool, const char *sandbox);

/* @pools must last until dfs_fs_unmount(). */
gboolean dfs_fs_mount (DfsFs *self, DfsPools *pools, GError **error);
/* Answers the kernel until someone unmounts, or until dfs_fs_stop(). */
gboolean dfs_fs_serve (DfsFs *self, GError **error);
/* Fails the calls that wait, leaving jobs to run on. Call it from another thread than the one that
 * serves, whether or not that has returned. */
void dfs_fs_stop (DfsFs *self);
/* Once serving has ended. Closes the files that are still open, which queues their changes. */
void dfs_fs_unmount (DfsFs *self);
