/* Decides which chunks of one file to download: with a miss, and ahead of a sequential reader. Like
 * prefetch, it never waits, and reaches the sandbox only through a DfsDownloadLink. */
#pragma once

#include "cache/fetch/prefetch.h"

typedef struct
{
  DfsDownloads *downloads;
  DfsPrefetch *prefetch; /* is told of misses */
  guint64 streak;        /* how much the latest reader of a large file has read in sequence */
} DfsReadAhead;

/* How one open file is being read. */
typedef struct
{
  guint64 next_offset;
  guint64 streak;        /* bytes read in sequence */
  gboolean missed_start; /* and one request did not bring the rest */
  guint64 last_miss;     /* the first chunk that was fetched for it */
  guint behind;          /* how many chunks before the reader came with that */
} DfsReadPattern;

/* Returns: (transfer full): the download for a reader that lacks these chunks, not yet started */
DfsDownload *dfs_read_ahead_plan_miss (DfsReadAhead *self, DfsNode *node, DfsReadPattern *pattern,
                                       guint64 first_chunk, guint64 last_chunk);
/* Call when a read has got its bytes. */
void dfs_read_ahead_note_read (DfsReadAhead *self, DfsNode *node, DfsReadPattern *pattern,
                               guint64 offset, gsize size);
