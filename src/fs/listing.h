/* An open directory. It lists at offset 0 and keeps that, so that changes skip no entry. */
#pragma once

#include "fs/request.h"

/* Returns: (transfer full) (element-type DfsDirEntry): the entries of @request's node */
typedef GArray *(*DfsListFunc) (DfsRequest *request, GCancellable *cancellable, GError **error);

/* Replies to an opendir. Returns %TRUE. @dir: (nullable): the cache's directory, to keep open */
gboolean dfs_listing_open (DfsRequest *request, DfsListFunc list, DfsNode *dir);
