/* Settles which version of a file an open gets, and keeps its readers from running into another. */
#pragma once

#include "cache/fetch/downloader.h"

/* What an open asks the sandbox about a file that is not cached whole. */
typedef enum
{
  DFS_SETTLE_BY_FETCHING, /* the start of the file */
  DFS_SETTLE_BY_CHECKING, /* only its attributes */
  DFS_SETTLE_AT_READ,     /* nothing; a read gives ESTALE if the file had changed */
} DfsSettle;

/* Call it before opening a file to read. Afterwards the node's size and its cached bytes are of one
 * version, and all of that is cached or the sandbox has just shown it. ESTALE means that the name
 * must be looked up again. */
gboolean dfs_version_settle (DfsDownloader *downloader, DfsNode *node, DfsSettle how,
                             DfsReadPattern *pattern, GCancellable *cancellable, GError **error);

/* Verifies the change that tree/readers.h has noted, if any. ESTALE means that the file's readers
 * began on bytes that it no longer has. */
gboolean dfs_version_confirm (DfsDownloader *downloader, DfsNode *node, GCancellable *cancellable,
                              GError **error);
