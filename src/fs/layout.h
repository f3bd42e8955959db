/* Which entries the tree above files/ has. */
#pragma once

#include "fs/inodes.h"

/* A child that was found. Its strings belong to the caller of dfs_layout_find(). */
typedef DfsTreeEntry DfsChild;

void dfs_child_clear (DfsChild *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsChild, dfs_child_clear)

/* Never waits for a sandbox, only for a pool's lists. */
gboolean dfs_layout_find (DfsFs *fs, const DfsTreeEntry *dir, const char *name, DfsChild *out_child,
                          GCancellable *cancellable, GError **error);
/* The directory of @sandbox in @dir, which is its pool's. */
DfsChild dfs_layout_sandbox (const DfsTreeEntry *dir, DfsSandbox *sandbox);
/* Returns: (transfer full) (element-type DfsDirEntry) */
GArray *dfs_layout_list (DfsFs *fs, const DfsTreeEntry *dir, GCancellable *cancellable,
                         GError **error);

/* The type and the permissions. */
mode_t dfs_layout_mode (DfsKind kind);
