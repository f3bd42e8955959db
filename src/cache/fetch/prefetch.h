/* Downloads files ahead of a program that reads many. The prefetch window grows as it reads. */
#pragma once

#include "cache/fetch/download.h"

typedef struct DfsPrefetch DfsPrefetch;

/* Asks for a listing of @dir. Returns %TRUE if dfs_prefetch_resume() will follow. */
typedef gboolean (*DfsListFunc) (DfsNode *dir, gpointer data);

DfsPrefetch *dfs_prefetch_new (DfsDownloads *downloads, DfsListFunc list, gpointer data);
/* Call dfs_prefetch_stop() first. This needs no lock. */
void dfs_prefetch_free (DfsPrefetch *self);
/* Starts no more requests, and releases its references to nodes. */
void dfs_prefetch_stop (DfsPrefetch *self);
/* Call when a listing has ended, well or not. */
void dfs_prefetch_resume (DfsPrefetch *self);

/* Call before a reader waits for @download of a whole file. This may add other files to it. */
void dfs_prefetch_note_miss (DfsPrefetch *self, DfsDownload *download);
/* Call when a reader has waited for and read all of a file that is too large for one download. */
void dfs_prefetch_note_large_miss (DfsPrefetch *self, DfsNode *node);
/* Call for each read. */
void dfs_prefetch_note_read (DfsPrefetch *self, DfsNode *node);
