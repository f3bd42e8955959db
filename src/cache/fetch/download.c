#include "cache/fetch/download.h"

#include "base/thread.h"
#include "cache/fetch/fill.h"
#include "cache/tree/chunks.h"
#include "shell/read/read.h"

enum
{
  MAX_GUESSES = 12,
  RECORD_BYTES = 200,
};

typedef struct
{
  DfsDownload *download;
  DfsGuessFunc ended;
  gpointer data;
} Guess;

guint64
dfs_chunks_in (guint64 size)
{
  return (size + DFS_CHUNK_BYTES - 1) / DFS_CHUNK_BYTES;
}

gsize
dfs_downloads_fit (DfsDownloads *self, gsize wanted, double shrinkage)
{
  gsize room = (gsize) ((double) self->link->reply_room (self->source) / shrinkage);
  room = MIN (room, dfs_chunks_capacity () / 8);
  return MAX (MIN (room, wanted), 2 * DFS_CHUNK_BYTES) - DFS_CHUNK_BYTES / 8;
}

gboolean
dfs_downloads_have (DfsDownloads *self, DfsNode *node, guint64 chunk)
{
  GPtrArray *reads = self->under_way;
  for (guint i = 0; node->downloads > 0 && i < reads->len; i++)
    {
      const DfsDownload *read = reads->pdata[i];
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

DfsDownload *
dfs_download_new (DfsDownloads *all, DfsNode *node, guint64 first_chunk, guint least, guint most,
                  DfsPriority priority)
{
  guint chunks = least;
  while (chunks < most && first_chunk + chunks < dfs_chunks_in (node->base.size)
         && !dfs_chunks_has (node->content, first_chunk + chunks)
         && !dfs_downloads_have (all, node, first_chunk + chunks))
    chunks++;

  guint64 offset = first_chunk * DFS_CHUNK_BYTES;
  DfsDownload *self = g_new (DfsDownload, 1);
  *self = (DfsDownload){ all,
                         dfs_node_ref (node),
                         first_chunk,
                         chunks,
                         g_ptr_array_new_with_free_func (unref_downloaded),
                         MIN (chunks * DFS_CHUNK_BYTES, MAX (node->base.size, offset) - offset),
                         (gssize) all->link->path_room (all->source) - PATH_MAX,
                         priority };
  node->downloads++;
  g_ptr_array_add (all->under_way, self);
  return self;
}

void
dfs_download_free (DfsDownload *self)
{
  g_ptr_array_remove_fast (self->all->under_way, self);
  g_cond_broadcast (&self->node->tree->changed);
  g_ptr_array_unref (self->neighbours);
  unref_downloaded (self->node);
  g_free (self);
}

gboolean
dfs_download_add_neighbour (DfsDownload *self, DfsNode *node, gsize limit)
{
  g_autofree char *path = dfs_node_path (node);
  gsize size = node->size + 2 * (strlen (path) + RECORD_BYTES / 2);
  self->path_room -= (gssize) strlen (path) + 3;
  if (self->size + size > limit || self->path_room < 0)
    return FALSE;
  self->size += size;
  node->downloads++;
  g_ptr_array_add (self->neighbours, dfs_node_ref (node));
  return TRUE;
}

static gboolean
transfer (DfsDownload *self, DfsProbe *probe, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->all->source;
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

  gint64 asked_at = dfs_monotonic_time ();
  guint64 name_id = dfs_node_get_name_id (self->node);
  double shrinkage;
  g_mutex_unlock (&source->tree->lock);
  g_autoptr (GHashTable) contents =
      dfs_read (source->remote, probe, &request, &shrinkage, cancellable, error);
  g_mutex_lock (&source->tree->lock);
  if (contents == NULL || !dfs_source_check (source, error))
    return FALSE;

  if (nodes->len > 0)
    self->all->shrinkage = shrinkage;
  for (guint i = 0; i < nodes->len; i++)
    {
      DfsNode *node = nodes->pdata[i];
      const DfsContent *content = g_hash_table_lookup (contents, paths->pdata[i]);
      if (content != NULL && !dfs_node_is_busy (node))
        dfs_fill_chunks (source->queue, node, dfs_node_get_name_id (node), 0,
                         dfs_chunks_in (content->attrs.size), content, asked_at);
      /* One that could not be read would spoil the next request too. */
      node->guess_failed = !node->was_fetched;
    }
  const DfsContent *content = g_hash_table_lookup (contents, path);
  return content == NULL
         || dfs_fill_chunks (source->queue, self->node, name_id, self->first_chunk, self->chunks,
                             content, asked_at)
         || dfs_fail_errno (error, ESTALE, "Reading %s, which someone else changed", path);
}

gboolean
dfs_download_run (DfsDownload *self, GCancellable *cancellable, GError **error)
{
  const DfsSource *source = self->all->source;
  g_autoptr (DfsProbe) probe =
      dfs_source_begin (source, self->priority != DFS_PRIORITY_PREFETCH ? self->node : NULL, 0,
                        DFS_DELIVERY_ACTIVE, cancellable, error);
  gboolean ok = probe != NULL && transfer (self, probe, cancellable, error);
  if (probe != NULL)
    dfs_source_end (source);
  dfs_download_free (self);
  return ok;
}

gboolean
dfs_downloads_may_guess (DfsDownloads *self)
{
  return self->under_way->len < MAX_GUESSES && !self->link->quota_is_short (self->source);
}

static void
run_guess (gpointer data)
{
  g_autofree Guess *guess = data;
  g_autoptr (DfsNode) node = dfs_node_ref (guess->download->node);
  DFS_LOCK (&node->tree->lock);
  guess->ended (node, dfs_download_run (guess->download, node->tree->closing, NULL), guess->data);
}

static gboolean
start_thread (DfsDownload *self, DfsGuessFunc ended, gpointer data)
{
  Guess *guess = g_memdup2 (&(Guess){ self, ended, data }, sizeof (Guess));
  if (dfs_run_in_thread (run_guess, guess, NULL))
    return TRUE;
  g_free (guess);
  return FALSE;
}

gboolean
dfs_download_start (DfsDownload *self, DfsGuessFunc ended, gpointer data)
{
  if (self->all->link->start (self, ended, data))
    return TRUE;
  dfs_download_free (self);
  return FALSE;
}

static gsize
reply_room (const DfsSource *source)
{
  return dfs_remote_reply_room (source->remote);
}

static gsize
path_room (const DfsSource *source)
{
  return dfs_records_path_room (source->remote);
}

static gboolean
is_stream (const DfsSource *source)
{
  return (dfs_gate_get_provider (source->gate)->capabilities & DFS_CAN_STREAM) != 0;
}

static gboolean
quota_is_short (const DfsSource *source)
{
  return dfs_gate_quota_is_short (source->gate);
}

const DfsDownloadLink dfs_sandbox_download_link = { reply_room, path_room, is_stream,
                                                    quota_is_short, start_thread };
