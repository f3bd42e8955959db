#include "cache/fetch/downloader.h"

#include "cache/tree/leases.h"
#include "shell/read/read.h"

enum
{
  PATIENT_ROUNDS = 4,
  MAX_ROUNDS = 12,
};

struct DfsDownloader
{
  const DfsSource *source;
  DfsLister *lister;
  DfsDownloads downloads;
  DfsPrefetch *prefetch;
  DfsReadAhead read_ahead;
};

static void
resume_prefetch (gpointer data)
{
  dfs_prefetch_resume (data);
}

static gboolean
list_for_prefetch (DfsNode *dir, gpointer data)
{
  DfsDownloader *self = data;
  return dfs_lister_list_for_prefetch (self->lister, dir, resume_prefetch, self->prefetch);
}

DfsDownloader *
dfs_downloader_new (const DfsSource *source, DfsLister *lister)
{
  DfsDownloader *self = g_new0 (DfsDownloader, 1);
  self->source = source;
  self->lister = lister;
  self->downloads = (DfsDownloads){ &dfs_sandbox_download_link, source, g_ptr_array_new (), 1 };
  self->prefetch = dfs_prefetch_new (&self->downloads, list_for_prefetch, self);
  self->read_ahead = (DfsReadAhead){ &self->downloads, self->prefetch, 0 };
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

static gboolean
download (DfsDownloader *self, DfsNode *node, DfsReadPattern *pattern, guint64 first_chunk,
          guint64 last_chunk, GCancellable *cancellable, GError **error)
{
  dfs_lister_note_download (self->lister, node);
  return run_for_caller (
      dfs_read_ahead_plan_miss (&self->read_ahead, node, pattern, first_chunk, last_chunk),
      cancellable, error);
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
          dfs_read_ahead_note_read (&self->read_ahead, node, pattern, offset,
                                    g_bytes_get_size (data));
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
