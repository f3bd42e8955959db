#include "cache/fetch/downloader.h"

#include "cache/fetch/prefetch.h"
#include "cache/tree/chunks.h"
#include "cache/tree/leases.h"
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
  PATIENT_ROUNDS = 4,
  MAX_ROUNDS = 12,
};

struct DfsDownloader
{
  const DfsSource *source;
  DfsDownloads downloads;
  DfsPrefetch *prefetch;
  guint64 streak; /* how much the latest reader of a large file has read in sequence */
};

DfsDownloader *
dfs_downloader_new (const DfsSource *source)
{
  DfsDownloader *self = g_new0 (DfsDownloader, 1);
  self->source = source;
  self->downloads = (DfsDownloads){ source, g_ptr_array_new (), 1 };
  self->prefetch = dfs_prefetch_new (&self->downloads);
  return self;
}

void
dfs_downloader_stop (DfsDownloader *self)
{
  dfs_prefetch_stop (self->prefetch);
}

void
dfs_downloader_free (DfsDownloader *self)
{
  dfs_prefetch_free (self->prefetch);
  g_ptr_array_unref (self->downloads.under_way);
  g_free (self);
}

/* On a stream, a request's processes cost more than its bytes, so a long read takes fewer. */
static guint
sequential_chunks (DfsDownloader *self)
{
  DfsProvider *provider = dfs_gate_get_provider (self->source->gate);
  gsize wanted = USUAL_REQUEST_BYTES;
  if ((provider->capabilities & DFS_CAN_STREAM) != 0)
    wanted = CLAMP (self->streak / STREAK_PER_REQUEST, USUAL_REQUEST_BYTES, MAX_REQUEST_BYTES);
  return dfs_downloads_fit (&self->downloads, wanted, 1) / DFS_CHUNK_BYTES;
}

/* A few requests at a time, each replaced as it ends, keep the link busier than all at once. */
static void
keep_ahead (DfsNode *node, gboolean ok, gpointer data)
{
  DfsDownloader *self = data;
  if (!ok || node->opens == 0 || node->unborn || node->layers != NULL || node->dirty != NULL)
    return;
  while (node->ahead < MIN (node->ahead_end, dfs_chunks_in (node->base.size))
         && node->downloads < AHEAD_REQUESTS)
    {
      if (dfs_chunks_has (node->content, node->ahead)
          || dfs_downloads_have (&self->downloads, node, node->ahead))
        {
          node->ahead++;
          continue;
        }
      if (!dfs_downloads_may_guess (&self->downloads))
        return;
      DfsDownload *guess = dfs_download_new (&self->downloads, node, node->ahead, 1,
                                             sequential_chunks (self), DFS_PRIORITY_PREFETCH);
      node->ahead += guess->chunks;
      dfs_download_start (guess, keep_ahead, self);
    }
}

static gboolean
run_for_caller (DfsDownload *self, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->all->source;
  g_autoptr (GError) failure = NULL;
  source->stats->cache_misses++;
  if (dfs_download_run (self, cancellable, &failure))
    return TRUE;
  if (g_error_matches (failure, DFS_ERRNO, ENOENT))
    {
      source->tree->epoch++;
      dfs_tree_end_leases (source->tree);
      failure->code = ESTALE;
    }
  return dfs_source_recover (source, &failure, cancellable, error);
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

static gboolean
download (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern, guint64 first_chunk,
          guint64 last_chunk, GCancellable *cancellable, GError **error)
{
  guint full = sequential_chunks (self);
  first_chunk = reach_back (node, pattern, first_chunk, last_chunk, full);
  gboolean streaming = pattern->streak >= AHEAD_FROM_BYTES;
  guint most = streaming ? full : MIN (full, first_chunk == 0 ? FIRST_CHUNKS : RANDOM_CHUNKS);
  DfsDownload *request =
      dfs_download_new (&self->downloads, node, first_chunk, last_chunk - first_chunk + 1, most,
                        streaming ? DFS_PRIORITY_BULK : DFS_PRIORITY_INTERACTIVE);
  if (first_chunk == 0 && request->size == node->base.size)
    dfs_prefetch_note_miss (self->prefetch, request);
  else if (first_chunk == 0)
    pattern->missed_start = TRUE;
  return run_for_caller (request, cancellable, error);
}

gboolean
dfs_downloader_fetch_start (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern,
                            GCancellable *cancellable, GError **error)
{
  dfs_prefetch_note_read (self->prefetch, node);
  return dfs_may_wait (cancellable, error)
         && download (self, node, pattern, 0, 0, cancellable, error);
}

gboolean
dfs_downloader_fetch_attrs (DfsDownloader *self, DfsNode *node, GCancellable *cancellable,
                            GError **error)
{
  return dfs_may_wait (cancellable, error)
         && run_for_caller (
             dfs_download_new (&self->downloads, node, 0, 0, 0, DFS_PRIORITY_INTERACTIVE),
             cancellable, error);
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
read_ahead (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern, guint64 offset, gsize size)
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

GBytes *
dfs_downloader_read (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern, guint64 offset,
                     gsize size, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  dfs_prefetch_note_read (self->prefetch, node);
  for (guint round = 0; round < MAX_ROUNDS && dfs_source_check (self->source, &failure);)
    {
      guint64 missing = 0;
      GBytes *data = dfs_layers_read (node, offset, size, &missing, &failure);
      if (data != NULL)
        {
          self->source->stats->cache_hits += round == 0;
          node->was_read = TRUE;
          read_ahead (self, node, pattern, offset, g_bytes_get_size (data));
          drop_behind (node, pattern, offset, g_bytes_get_size (data));
          return data;
        }
      if (failure != NULL || !dfs_may_wait (cancellable, &failure))
        break;

      /* A file that keeps changing has to come in one piece. */
      gboolean patient = round < PATIENT_ROUNDS;
      gboolean coming = patient && dfs_downloads_have (&self->downloads, node, missing);
      round += !coming;
      if (!(coming ? dfs_tree_wait (node->tree, cancellable, &failure)
                   : download (self, node, pattern, patient ? missing : offset / DFS_CHUNK_BYTES,
                               (offset + size - 1) / DFS_CHUNK_BYTES, cancellable, &failure)))
        break;
    }
  if (failure == NULL || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail_errno (error, ESTALE, "Reading a file that is gone or keeps changing");
  else
    dfs_propagate (error, &failure);
  return NULL;
}
