/* Fetches file data: what a reader waits for, and what it is likely to want next. */
#pragma once

#include "cache/fetch/lister.h"
#include "cache/fetch/read-ahead.h"

typedef struct DfsDownloader DfsDownloader;

DfsDownloader *dfs_downloader_new (const DfsSource *source, DfsLister *lister);
/* Once the tree is closed: lets go of its nodes. */
void dfs_downloader_stop (DfsDownloader *self);
void dfs_downloader_free (DfsDownloader *self);

/* Short only at the end of the file. */
GBytes *dfs_downloader_read (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern,
                             guint64 offset, gsize size, GCancellable *cancellable, GError **error);

/* These make one request, which leaves the node as it was if the file changed meanwhile. The first
 * is the one that a reader's first read would make. */
gboolean dfs_downloader_fetch_start (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern,
                                     GCancellable *cancellable, GError **error);
gboolean dfs_downloader_fetch_attrs (DfsDownloader *self, DfsNode *node, GCancellable *cancellable,
                                     GError **error);
