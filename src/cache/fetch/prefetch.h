/* Keeps requests under way ahead of a reader of many files, further the more it has read. */
#pragma once

#include "cache/fetch/download.h"

typedef struct DfsPrefetch DfsPrefetch;

DfsPrefetch *dfs_prefetch_new (DfsDownloads *downloads);
/* Needs no lock, but a stop first. */
void dfs_prefetch_free (DfsPrefetch *self);
/* Lets go of the nodes that it holds. */
void dfs_prefetch_stop (DfsPrefetch *self);

/* For a download of a whole file that a reader is about to wait for. It may get neighbours. */
void dfs_prefetch_note_miss (DfsPrefetch *self, DfsDownload *download);
/* For a file that was too large for that, once a reader has waited for it and read all of it. */
void dfs_prefetch_note_large_miss (DfsPrefetch *self, DfsNode *node);
/* For each read. */
void dfs_prefetch_note_read (DfsPrefetch *self, DfsNode *node);
