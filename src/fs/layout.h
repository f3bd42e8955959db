/* Which entries the tree above files/ has. */
#pragma once

#include "fs/entry.h"

const DfsKind *dfs_layout_root (void);
/* Returns: (nullable): the kind of the entries in @dir whose names users choose, such as a pool's
 * sandboxes */
const DfsKind *dfs_layout_named_by_users (const DfsTreeEntry *dir);

/* Never waits for a sandbox, only for a pool's lists. Clear @out_child also after a failure. */
gboolean dfs_layout_find (DfsFs *fs, const DfsTreeEntry *dir, const char *name,
                          DfsTreeEntry *out_child, GCancellable *cancellable, GError **error);
/* Returns: (transfer full) (element-type DfsDirEntry) */
GArray *dfs_layout_list (DfsFs *fs, const DfsTreeEntry *dir, GCancellable *cancellable,
                         GError **error);
/* Likewise, with only "." and "..". */
GArray *dfs_layout_list_dots (const DfsTreeEntry *dir);
