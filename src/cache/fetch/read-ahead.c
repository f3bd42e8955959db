#include "cache/fetch/read-ahead.h"

#include "cache/tree/chunks.h"
#include "shell/read/read.h"

enum
{
  FIRST_CHUNKS = 5,  /* at the start of a file */
  RANDOM_CHUNKS = 2, /* elsewhere */
  AHEAD_FROM_BYTES = 256 * 1024,
  AHEAD_FACTOR = 48,
  AHEAD_REQUESTS = 6,
  MAX_AHEAD_BYTES = 24 * 1024 * 1024,
  USUAL_REQUEST_BYTES = 2 * 1024 * 1024,
  MAX_REQUEST_BYTES = 8 * 1024 * 1024,
  STREAK_PER_REQUEST = 4,
  SEQUENCE_SLACK = 1024 * 1024, /* the kernel's own read-ahead arrives out of order */
  KEPT_BEHIND_BYTES = 4 * SEQUENCE_SLACK,
};

/* On a stream, a request's processes cost more than its bytes, so a long read takes fewer. */
static guint
sequential_chunks (DfsReadAhead *self)
{
  gsize wanted = USUAL_REQUEST_BYTES;
  if (self->downloads->link->is_stream (self->downloads->source))
    wanted = CLAMP (self->streak / STREAK_PER_REQUEST, USUAL_REQUEST_BYTES, MAX_REQUEST_BYTES);
  return dfs_downloads_fit (self->downloads, wanted, 1) / DFS_CHUNK_BYTES;
}

/* A few requests at a time, each replaced as it ends, keep the link busier than all at once. */
static void
keep_ahead (DfsNode *node, gboolean ok, gpointer data)
{
  DfsReadAhead *self = data;
  if (!ok || node->opens == 0 || node->unborn || node->layers != NULL || node->dirty != NULL)
    return;
  while (node->ahead < MIN (node->ahead_end, dfs_chunks_in (node->base.size))
         && node->downloads < AHEAD_REQUESTS)
    {
      if (dfs_chunks_has (node->content, node->ahead)
          || dfs_downloads_have (self->downloads, node, node->ahead))
        {
          node->ahead++;
          continue;
        }
      if (!dfs_downloads_may_guess (self->downloads))
        return;
      DfsDownload *guess = dfs_download_new (self->downloads, node, node->ahead, 1,
                                             sequential_chunks (self), DFS_PRIORITY_PREFETCH);
      node->ahead += guess->chunks;
      dfs_download_start (guess, keep_ahead, self);
    }
}

/* tail and tac read backwards. Returns the chunk at which the request starts. */
static guint64
reach_back (DfsNode *node, DfsReadPattern *pattern, guint64 first_chunk, guint64 last_chunk,
            guint full)
{
  gboolean backwards = first_chunk < pattern->last_miss && pattern->last_miss <= last_chunk + 1;
  pattern->behind = backwards ? MIN (2 * pattern->behind + 1, full) : 0;
  guint64 start = first_chunk;
  while (start > 0 && first_chunk - start < pattern->behind && last_chunk - start + 1 < full
         && !dfs_chunks_has (node->content, start - 1))
    start--;
  return pattern->last_miss = start;
}

DfsDownload *
dfs_read_ahead_plan_miss (DfsReadAhead *self, DfsNode *node, DfsReadPattern *pattern,
                          guint64 first_chunk, guint64 last_chunk)
{
  guint full = sequential_chunks (self);
  first_chunk = reach_back (node, pattern, first_chunk, last_chunk, full);
  gboolean streaming = pattern->streak >= AHEAD_FROM_BYTES;
  guint most = streaming ? full : MIN (full, first_chunk == 0 ? FIRST_CHUNKS : RANDOM_CHUNKS);
  DfsDownload *request =
      dfs_download_new (self->downloads, node, first_chunk, last_chunk - first_chunk + 1, most,
                        streaming ? DFS_PRIORITY_BULK : DFS_PRIORITY_INTERACTIVE);
  if (first_chunk == 0 && request->size == node->base.size)
    dfs_prefetch_note_miss (self->prefetch, request);
  else if (first_chunk == 0)
    pattern->missed_start = TRUE;
  return request;
}

/* A file that the cache cannot hold would only push out all others, on its way through. */
static void
drop_behind (DfsNode *node, const DfsReadPattern *pattern, guint64 offset, gsize size)
{
  if (node->base.size <= dfs_chunks_capacity () || pattern->streak < KEPT_BEHIND_BYTES + size
      || offset < KEPT_BEHIND_BYTES)
    return;
  guint64 start = offset - KEPT_BEHIND_BYTES;
  for (guint64 index = start / DFS_CHUNK_BYTES; index < (start + size) / DFS_CHUNK_BYTES; index++)
    dfs_chunks_remove (node->content, index);
}

static void
read_ahead (DfsReadAhead *self, DfsNode *node, DfsReadPattern *pattern, guint64 offset, gsize size)
{
  gboolean in_sequence = offset <= pattern->next_offset + SEQUENCE_SLACK
                         && offset + SEQUENCE_SLACK >= pattern->next_offset;
  pattern->streak = (in_sequence ? pattern->streak : 0) + size;
  pattern->next_offset = in_sequence ? MAX (pattern->next_offset, offset + size) : offset + size;
  if (pattern->missed_start && pattern->streak >= node->size)
    {
      pattern->missed_start = FALSE;
      dfs_prefetch_note_large_miss (self->prefetch, node);
    }
  if (pattern->streak < AHEAD_FROM_BYTES)
    return;

  self->streak = pattern->streak;
  guint64 window =
      MIN (MIN (pattern->streak * AHEAD_FACTOR, MAX_AHEAD_BYTES), dfs_chunks_capacity () / 4);
  guint64 first = pattern->next_offset / DFS_CHUNK_BYTES;
  node->ahead_end = dfs_chunks_in (pattern->next_offset + window);
  if (node->ahead < first || node->ahead > node->ahead_end + MAX_REQUEST_BYTES / DFS_CHUNK_BYTES)
    node->ahead = first;
  keep_ahead (node, TRUE, self);
}

void
dfs_read_ahead_note_read (DfsReadAhead *self, DfsNode *node, DfsReadPattern *pattern,
                          guint64 offset, gsize size)
{
  node->was_read = TRUE;
  read_ahead (self, node, pattern, offset, size);
  drop_behind (node, pattern, offset, size);
}
