/* An open directory. A read at offset 0 takes a copy of the listing, so that later changes cannot
 * make the reader skip an entry. */
#pragma once

#include "fs/request.h"

/* Returns: (transfer full) (element-type DfsDirEntry): the entries of @request's node */
typedef GArray *(*DfsListFunc) (DfsRequest *request, GCancellable *cancellable, GError **error);

/* Looks up a name in @request's node without waiting, and adds to its lookup count. Returns %FALSE,
 * and leaves
 * @entry alone, if the kernel should ask for it by itself. */
typedef gboolean (*DfsPeekFunc) (DfsRequest *request, const char *name,
                                 struct fuse_entry_param *entry);

/* Replies to an opendir. Returns %TRUE. @peek: (nullable)
 * @dir: (nullable): the cache's directory, to keep open */
gboolean dfs_listing_open (DfsRequest *request, DfsListFunc list, DfsPeekFunc peek, DfsNode *dir);
