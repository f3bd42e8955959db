#include "cache/fetch/downloader.h"

#include "base/thread.h"
#include "cache/fetch/neighbours.h"
#include "cache/fetch/store.h"
#include "cache/tree/chunks.h"
#include "shell/read.h"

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
  NEAR_BYTES = 512 * 1024,
  FAR_REQUESTS = 4,
  FAR_REQUEST_BYTES = 1536 * 1024,
  SAME_READER_SECONDS = 2,
  MAX_GUESSES = 12,
  RECORD_BYTES = 200,
  SEQUENCE_SLACK = 1024 * 1024, /* the kernel's own read-ahead arrives out of order */
  KEPT_BEHIND_BYTES = 4 * SEQUENCE_SLACK,
  PATIENT_ROUNDS = 4,
  MAX_ROUNDS = 12,
};

struct DfsDownloader
{
  const DfsSource *source;
  GPtrArray *under_way; /* of Download */
  guint misses;         /* of small files, in quick succession */
  gint64 last_miss_at;
  guint64 streak; /* how much the latest reader of a large file has read in sequence */
};

/* One request. */
typedef struct
{
  DfsDownloader *owner;
  DfsNode *node;
  guint64 first_chunk;
  guint chunks;
  GPtrArray *neighbours; /* of referenced nodes */
  gsize size;
  DfsPriority priority;
} Download;

DfsDownloader *
dfs_downloader_new (const DfsSource *source)
{
  DfsDownloader *self = g_new0 (DfsDownloader, 1);
  self->source = source;
  self->under_way = g_ptr_array_new ();
  return self;
}

void
dfs_downloader_free (DfsDownloader *self)
{
  g_ptr_array_unref (self->under_way);
  g_free (self);
}

static guint64
chunks_in (guint64 size)
{
  return (size + DFS_CHUNK_BYTES - 1) / DFS_CHUNK_BYTES;
}

static gsize
request_bytes (DfsDownloader *owner, gsize wanted)
{
  gsize room = MIN (dfs_remote_reply_room (owner->source->remote), dfs_chunks_capacity () / 8);
  return MAX (MIN (room, wanted), 2 * DFS_CHUNK_BYTES) - DFS_CHUNK_BYTES / 8;
}

/* On a stream, a request's processes cost more than its bytes, so a long read takes fewer. */
static guint
sequential_chunks (DfsDownloader *owner)
{
  DfsProvider *provider = dfs_gate_get_provider (owner->source->gate);
  gsize wanted = USUAL_REQUEST_BYTES;
  if ((provider->capabilities & DFS_CAN_STREAM) != 0)
    wanted = CLAMP (owner->streak / STREAK_PER_REQUEST, USUAL_REQUEST_BYTES, MAX_REQUEST_BYTES);
  return request_bytes (owner, wanted) / DFS_CHUNK_BYTES;
}

static gboolean
is_under_way (DfsDownloader *owner, DfsNode *node, guint64 chunk)
{
  GPtrArray *reads = owner->under_way;
  for (guint i = 0; node->downloads > 0 && i < reads->len; i++)
    {
      const Download *read = reads->pdata[i];
      if (read->node == node ? chunk - read->first_chunk < read->chunks
                             : g_ptr_array_find (read->neighbours, node, NULL))
        return TRUE;
    }
  return FALSE;
}

static void
unref_downloaded (gpointer data)
{
  ((DfsNode *) data)->downloads--;
  dfs_node_unref (data);
}

/* Takes at least @least chunks, and up to @most while they are neither here nor coming. */
static Download *
download_new (DfsDownloader *owner, DfsNode *node, guint64 first_chunk, guint least, guint most,
              DfsPriority priority)
{
  guint chunks = least;
  while (chunks < most && first_chunk + chunks < chunks_in (node->base.size)
         && !dfs_chunks_has (node->content, first_chunk + chunks)
         && !is_under_way (owner, node, first_chunk + chunks))
    chunks++;

  guint64 offset = first_chunk * DFS_CHUNK_BYTES;
  Download *self = g_new (Download, 1);
  *self = (Download){ owner,
                      dfs_node_ref (node),
                      first_chunk,
                      chunks,
                      g_ptr_array_new_with_free_func (unref_downloaded),
                      MIN (chunks * DFS_CHUNK_BYTES, MAX (node->base.size, offset) - offset),
                      priority };
  node->downloads++;
  g_ptr_array_add (owner->under_way, self);
  return self;
}

static void
download_free (Download *self)
{
  g_ptr_array_remove_fast (self->owner->under_way, self);
  g_cond_broadcast (&self->node->tree->changed);
  g_ptr_array_unref (self->neighbours);
  unref_downloaded (self->node);
  g_free (self);
}

/* Takes from @nodes, starting at @inout_next, until the request is full. */
static void
add_neighbours (Download *self, GPtrArray *nodes, guint *inout_next, gsize limit)
{
  gssize path_room = (gssize) dfs_records_path_room (self->owner->source->remote) - PATH_MAX;
  for (; *inout_next < nodes->len; ++*inout_next)
    {
      DfsNode *node = nodes->pdata[*inout_next];
      g_autofree char *path = dfs_node_path (node);
      gsize size = node->size + 2 * (strlen (path) + RECORD_BYTES / 2);
      path_room -= (gssize) strlen (path) + 3;
      if (self->size + size > limit || path_room < 0)
        return;
      self->size += size;
      node->downloads++;
      g_ptr_array_add (self->neighbours, dfs_node_ref (node));
    }
}

static gboolean
transfer (Download *self, DfsProbe *probe, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->owner->source;
  g_autofree char *path =
      self->node->unborn ? NULL : dfs_queue_remote_path (source->queue, self->node);
  if (path == NULL)
    return dfs_fail_errno (error, ESTALE, "Reading a file that someone else removed");
  g_autoptr (GPtrArray) nodes = g_ptr_array_new ();
  g_autoptr (GPtrArray) paths = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < self->neighbours->len; i++)
    {
      DfsNode *node = self->neighbours->pdata[i];
      char *other = dfs_node_is_busy (node) ? NULL : dfs_queue_remote_path (source->queue, node);
      if (other == NULL)
        continue;
      g_ptr_array_add (nodes, node);
      g_ptr_array_add (paths, other);
    }
  DfsReadRequest request = { path,       self->first_chunk,           self->chunks,  paths,
                             self->size, !self->node->incompressible, self->priority };

  gint64 asked_at = g_get_monotonic_time ();
  guint64 name_id = dfs_node_get_name_id (self->node);
  g_mutex_unlock (&source->tree->lock);
  g_autoptr (GHashTable) contents = dfs_read (source->remote, probe, &request, cancellable, error);
  g_mutex_lock (&source->tree->lock);
  if (contents == NULL || !dfs_source_check (source, error))
    return FALSE;

  for (guint i = 0; i < nodes->len; i++)
    {
      DfsNode *node = nodes->pdata[i];
      const DfsContent *content = g_hash_table_lookup (contents, paths->pdata[i]);
      if (content != NULL && !dfs_node_is_busy (node))
        dfs_store_content (source->queue, node, dfs_node_get_name_id (node), 0,
                           chunks_in (content->attrs.size), content, asked_at);
      /* One that could not be read would spoil the next request too. */
      node->was_fetched = TRUE;
    }
  const DfsContent *content = g_hash_table_lookup (contents, path);
  return content == NULL
         || dfs_store_content (source->queue, self->node, name_id, self->first_chunk, self->chunks,
                               content, asked_at)
         || dfs_fail_errno (error, ESTALE, "Reading %s, which someone else changed", path);
}

static gboolean
run (Download *self, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->owner->source;
  g_autoptr (DfsProbe) probe = dfs_source_begin (source, cancellable, error);
  gboolean ok = probe != NULL && transfer (self, probe, cancellable, error);
  if (probe != NULL)
    dfs_source_end (source);
  download_free (self);
  return ok;
}

static gboolean
may_guess (DfsDownloader *owner)
{
  return owner->under_way->len < MAX_GUESSES && !dfs_gate_quota_is_short (owner->source->gate);
}

static void run_guess (gpointer data);

/* Takes @guess. Without a thread, the reader fetches the data when it gets there. */
static void
start_guess (Download *guess)
{
  if (!dfs_spawn (run_guess, guess, NULL))
    download_free (guess);
}

/* A few requests at a time, each replaced as it ends, keep the link busier than all at once. */
static void
keep_ahead (DfsDownloader *owner, DfsNode *node)
{
  if (node->opens == 0 || node->unborn || node->layers != NULL || node->dirty != NULL)
    return;
  while (node->ahead < MIN (node->ahead_end, chunks_in (node->base.size))
         && node->downloads < AHEAD_REQUESTS)
    {
      if (dfs_chunks_has (node->content, node->ahead) || is_under_way (owner, node, node->ahead))
        {
          node->ahead++;
          continue;
        }
      if (!may_guess (owner))
        return;
      Download *guess = download_new (owner, node, node->ahead, 1, sequential_chunks (owner),
                                      DFS_PRIORITY_PREFETCH);
      node->ahead += guess->chunks;
      start_guess (guess);
    }
}

static void
run_guess (gpointer data)
{
  Download *self = data;
  DfsDownloader *owner = self->owner;
  g_autoptr (DfsNode) node = dfs_node_ref (self->node);
  DFS_LOCK (&node->tree->lock);
  if (run (self, node->tree->closing, NULL))
    keep_ahead (owner, node);
}

/* A miss in a second directory looks like a reader of the whole tree. */
static void
bring_neighbours (Download *self)
{
  DfsDownloader *owner = self->owner;
  DfsNode *dir = dfs_node_parent (self->node);
  gint64 now = g_get_monotonic_time ();
  gboolean recent = now < owner->last_miss_at + DFS_SECONDS (SAME_READER_SECONDS);
  owner->misses = recent ? owner->misses + 1 : 0;
  owner->last_miss_at = now;
  if (dir == NULL)
    return;

  gboolean far = owner->misses > 0;
  gsize limit = request_bytes (owner, far ? FAR_REQUEST_BYTES : NEAR_BYTES);
  g_autoptr (GPtrArray) nodes =
      dfs_find_neighbours (self->node, far, limit * (far ? FAR_REQUESTS : 1));
  guint next = 0;
  add_neighbours (self, nodes, &next, limit);
  for (guint i = 1; far && i < FAR_REQUESTS && next < nodes->len && may_guess (owner); i++)
    {
      DfsNode *first = nodes->pdata[next++];
      Download *guess =
          download_new (owner, first, 0, chunks_in (first->size), 0, DFS_PRIORITY_PREFETCH);
      add_neighbours (guess, nodes, &next, limit);
      start_guess (guess);
    }
}

static gboolean
run_for_caller (Download *self, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->owner->source;
  g_autoptr (GError) failure = NULL;
  source->stats->cache_misses++;
  if (run (self, cancellable, &failure))
    return TRUE;
  if (g_error_matches (failure, DFS_ERRNO, ENOENT))
    {
      source->tree->epoch++;
      failure->code = ESTALE;
    }
  return dfs_source_recover (source, &failure, cancellable, error);
}

static gboolean
download (DfsDownloader *self, DfsNode *node, const DfsReadPattern *pattern, guint64 first_chunk,
          guint64 last_chunk, GCancellable *cancellable, GError **error)
{
  guint full = sequential_chunks (self);
  gboolean streaming = pattern->streak >= AHEAD_FROM_BYTES;
  guint most = streaming ? full : MIN (full, first_chunk == 0 ? FIRST_CHUNKS : RANDOM_CHUNKS);
  Download *request = download_new (self, node, first_chunk, last_chunk - first_chunk + 1, most,
                                    streaming ? DFS_PRIORITY_BULK : DFS_PRIORITY_INTERACTIVE);
  if (first_chunk == 0 && request->size == node->base.size)
    bring_neighbours (request);
  return run_for_caller (request, cancellable, error);
}

gboolean
dfs_downloader_validate (DfsDownloader *self, DfsNode *node, GCancellable *cancellable,
                         GError **error)
{
  if (dfs_node_is_busy (node) || node->names == NULL
      || dfs_chunks_has_all (node->content, node->base.size))
    return TRUE;
  /* The kernel may still have pages that we wrote, and that no request would make sure of. */
  node->kernel_is_stale |= !node->was_fetched;
  if (!node->was_fetched && !dfs_node_is_pinned (node))
    return TRUE;
  return dfs_may_wait (cancellable, error)
         && run_for_caller (download_new (self, node, 0, 0, 0, DFS_PRIORITY_INTERACTIVE),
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
  if (pattern->streak < AHEAD_FROM_BYTES)
    return;

  self->streak = pattern->streak;
  guint64 window =
      MIN (MIN (pattern->streak * AHEAD_FACTOR, MAX_AHEAD_BYTES), dfs_chunks_capacity () / 4);
  guint64 first = pattern->next_offset / DFS_CHUNK_BYTES;
  node->ahead_end = chunks_in (pattern->next_offset + window);
  if (node->ahead < first || node->ahead > node->ahead_end + MAX_REQUEST_BYTES / DFS_CHUNK_BYTES)
    node->ahead = first;
  keep_ahead (self, node);
}

GBytes *
dfs_downloader_read (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern, guint64 offset,
                     gsize size, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  for (guint round = 0; round < MAX_ROUNDS && dfs_source_check (self->source, &failure);)
    {
      guint64 missing = 0;
      GBytes *data = dfs_layers_read (node, offset, size, &missing, &failure);
      if (data != NULL)
        {
          self->source->stats->cache_hits += round == 0;
          node->was_read = TRUE;
          node->served |= g_bytes_get_size (data) > 0;
          read_ahead (self, node, pattern, offset, g_bytes_get_size (data));
          drop_behind (node, pattern, offset, g_bytes_get_size (data));
          return data;
        }
      if (failure != NULL || !dfs_may_wait (cancellable, &failure))
        break;

      /* A file that keeps changing has to come in one piece. */
      gboolean patient = round < PATIENT_ROUNDS;
      gboolean coming = patient && is_under_way (self, node, missing);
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
