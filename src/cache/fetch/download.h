/* One request for file data: chunks of one file, and any number of whole neighbours. */
#pragma once

#include "cache/fetch/source.h"

typedef struct DfsDownload DfsDownload;
typedef void (*DfsGuessFunc) (DfsNode *node, gboolean ok, gpointer data);

/* All that read-ahead and prefetch know of the sandbox. A unit test puts a model in its place. */
typedef struct
{
  gsize (*reply_room) (const DfsSource *source);
  gsize (*path_room) (const DfsSource *source);
  gboolean (*is_stream) (const DfsSource *source);
  gboolean (*quota_is_short) (const DfsSource *source);
  gboolean (*start) (DfsDownload *download, DfsGuessFunc ended, gpointer data);
} DfsDownloadLink;

extern const DfsDownloadLink dfs_sandbox_download_link;

/* What the downloads of one sandbox share. */
typedef struct
{
  const DfsDownloadLink *link;
  const DfsSource *source;
  GPtrArray *under_way; /* of DfsDownload */
  double shrinkage;     /* what a byte of the latest download of many files took on its way */
} DfsDownloads;

struct DfsDownload
{
  DfsDownloads *all;
  DfsNode *node;
  guint64 first_chunk;
  guint chunks;
  GPtrArray *neighbours; /* of referenced nodes */
  gsize size;
  gssize path_room;
  DfsPriority priority;
};

guint64 dfs_chunks_in (guint64 size);
/* Returns @wanted, or less if one reply or the cache could not hold that. */
gsize dfs_downloads_fit (DfsDownloads *self, gsize wanted, double shrinkage);
gboolean dfs_downloads_have (DfsDownloads *self, DfsNode *node, guint64 chunk);
gboolean dfs_downloads_may_guess (DfsDownloads *self);

/* Takes at least @least chunks, and up to @most while they are neither here nor coming. */
DfsDownload *dfs_download_new (DfsDownloads *all, DfsNode *node, guint64 first_chunk, guint least,
                               guint most, DfsPriority priority);
void dfs_download_free (DfsDownload *self);
/* Returns %FALSE if the request would exceed @limit bytes, or have too many paths. */
gboolean dfs_download_add_neighbour (DfsDownload *self, DfsNode *node, gsize limit);
/* Takes @self, and stores what comes. */
gboolean dfs_download_run (DfsDownload *self, GCancellable *cancellable, GError **error);

/* Takes @self, and runs it on a thread, which then calls @ended. Without a thread it returns
 * %FALSE, and the reader fetches the data when it gets there. */
gboolean dfs_download_start (DfsDownload *self, DfsGuessFunc ended, gpointer data);
