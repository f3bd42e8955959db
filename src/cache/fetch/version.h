/* Settles which version of a file an open gets, and keeps its readers from running into another. */
#pragma once

#include "cache/fetch/downloader.h"

/* Call it before opening a file to read. Afterwards the node's size and its cached bytes are of one
 * version, and all of that is cached or the sandbox has just shown it. ESTALE means that the name
 * must be looked up again. */
gboolean dfs_version_settle (DfsDownloader *downloader, DfsNode *node, DfsReadPattern *pattern,
                             GCancellable *cancellable, GError **error);

/* Verifies the change that tree/readers.h has noted, if any. ESTALE means that the file's readers
 * began on bytes that it no longer has. */
gboolean dfs_version_confirm (DfsDownloader *downloader, DfsNode *node, GCancellable *cancellable,
                              GError **error);
