/* Open files. */
#include <fcntl.h>
#include <unistd.h>

#include "cache/private.h"

static DfsFile *
file_new (DfsNode *node, int flags)
{
  DfsFile *self = g_new0 (DfsFile, 1);
  self->node = dfs_node_ref (node);
  self->flags = flags;
  node->opens++;
  node->writers += (flags & O_ACCMODE) != O_RDONLY;
  node->mappable += (flags & O_ACCMODE) == O_RDWR;
  g_hash_table_add (node->tree->open, node);
  return self;
}

static DfsFile *
open_existing (DfsNode *node, int flags, GError **error)
{
  int access = flags & O_ACCMODE;
  int mask =
      (access != O_WRONLY ? R_OK : 0) | (access != O_RDONLY || (flags & O_TRUNC) != 0 ? W_OK : 0);
  /* ESTALE makes the kernel look the name up again. */
  if (!S_ISREG (node->mode) || node->lost)
    {
      dfs_fail_errno (error, S_ISDIR (node->mode) ? EISDIR : ESTALE, "Opening a file");
      return NULL;
    }
  if (!dfs_node_permits (node, mask, error))
    return NULL;
  if (node->opens == 0 || (flags & O_TRUNC) != 0)
    node->refusal = 0;
  if ((flags & O_TRUNC) != 0
      && !(dfs_writeback_open (dfs_cache_of (node)->writeback, error)
           && dfs_dirty_truncate (dfs_cache_of (node)->queue, node, 0, error)))
    return NULL;
  return file_new (node, flags);
}

DfsFile *
dfs_node_open (DfsNode *self, int flags, gboolean *out_unchanged, GCancellable *cancellable,
               GError **error)
{
  DFS_LOCK (&self->tree->lock);
  DfsFile *file = dfs_lister_refresh_node (dfs_cache_of (self)->lister, self, cancellable, error)
                      ? open_existing (self, flags, error)
                      : NULL;
  if (file == NULL)
    return NULL;
  *out_unchanged = !self->kernel_is_stale;
  self->kernel_is_stale = FALSE;
  return file;
}

DfsFile *
dfs_node_create (DfsNode *dir, const char *name, mode_t mode, int flags, struct stat *out_stat,
                 GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&dir->tree->lock);
  if (!dfs_dir_prepare (dir, cancellable, error))
    return NULL;
  DfsNode *existing = dfs_dir_find (dir, name);
  DfsFile *file;
  if (existing != NULL && (flags & O_EXCL) == 0)
    file = open_existing (existing, flags, error);
  else
    {
      g_autoptr (DfsNode) node = dfs_dir_add_file (dir, name, mode, (flags & O_EXCL) != 0, error);
      /* Someone else may be making the same log. */
      if (node != NULL && (flags & (O_APPEND | O_EXCL | O_TRUNC)) == O_APPEND)
        node->dirty->change.kind = DFS_CHANGE_APPEND;
      file = node != NULL ? file_new (node, flags | O_TRUNC) : NULL;
    }
  if (file != NULL)
    dfs_node_fill_stat (file->node, out_stat);
  return file;
}

DfsNode *
dfs_file_get_node (DfsFile *self)
{
  return self->node;
}

GBytes *
dfs_file_read (DfsFile *self, off_t offset, gsize size, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  DFS_LOCK (&node->tree->lock);
  if (!dfs_lister_refresh_node (cache->lister, node, cancellable, error))
    return NULL;
  return dfs_downloader_read (cache->downloader, node, &self->pattern, offset, size, cancellable,
                              error);
}

gboolean
dfs_file_write (DfsFile *self, off_t offset, const void *data, gsize size, gboolean append,
                GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  DFS_LOCK (&node->tree->lock);
  /* A change to part of a file is refused unless it starts from the sandbox's version. */
  if (!dfs_writeback_wait_for_room (cache->writeback, cancellable, error)
      || !(append ? dfs_source_check (&cache->source, error)
                  : dfs_lister_refresh_node (cache->lister, node, cancellable, error)))
    return FALSE;
  DfsChangeKind kind = append ? DFS_CHANGE_APPEND : DFS_CHANGE_PATCH;
  if (!append && node->size == 0 && (self->flags & O_TRUNC) != 0)
    kind = DFS_CHANGE_PUT;
  return dfs_dirty_write (cache->queue, node, kind, offset, data, size, error);
}

static gboolean
check_refusal (DfsNode *node, GError **error)
{
  return node->refusal == 0
         || dfs_fail_errno (error, node->refusal, "An earlier write was refused");
}

gboolean
dfs_file_flush (DfsFile *self, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  if ((self->flags & O_ACCMODE) == O_RDONLY && (self->flags & O_TRUNC) == 0)
    return TRUE;
  DFS_LOCK (&cache->tree->lock);
  if (cache->tree->closed)
    return dfs_source_check (&cache->source, error);
  if (cache->sync && cancellable == DFS_NO_WAIT && dfs_node_is_busy (node))
    return dfs_may_wait (cancellable, error);

  /* A shell closes a copy of the descriptor between truncating and writing. */
  if (dfs_dirty_is_bare_truncation (node))
    return dfs_dirty_hold (cache->queue, node, error);
  if (!dfs_dirty_commit (cache->queue, node, error))
    return FALSE;
  if (cache->sync && !dfs_writeback_wait_for (cache->writeback, node->last_seq, cancellable, error))
    return FALSE;
  return check_refusal (node, error);
}

gboolean
dfs_node_fsync (DfsNode *self, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (self);
  DFS_LOCK (&cache->tree->lock);
  if (cache->tree->closed)
    return dfs_source_check (&cache->source, error);
  if (cancellable == DFS_NO_WAIT
      && (self->dir != NULL || dfs_node_is_busy (self) || cache->queue->changes.length > 0))
    return dfs_may_wait (cancellable, error);

  /* A file is not in the sandbox under its name until its directories' renames are. */
  g_autofree char *path = dfs_node_path (self);
  if (!(self->dir != NULL ? dfs_dirty_commit_below (cache->queue, self, error)
                          : dfs_dirty_commit (cache->queue, self, error)))
    return FALSE;
  guint64 seq = self->dir != NULL ? cache->queue->last_seq : self->last_seq;
  for (DfsNode *dir = dfs_node_parent (self); dir != NULL; dir = dfs_node_parent (dir))
    seq = MAX (seq, dir->last_seq);
  return dfs_writeback_wait_for (cache->writeback, seq, cancellable, error)
         && (path == NULL || dfs_refusals_check (cache->refusals, path, error))
         && (self->dir != NULL || check_refusal (self, error));
}

void
dfs_file_release (DfsFile *file)
{
  g_autofree DfsFile *self = file;
  g_autoptr (DfsNode) node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  DFS_LOCK (&cache->tree->lock);
  gboolean writer = (self->flags & O_ACCMODE) != O_RDONLY;
  node->writers -= writer;
  node->mappable -= (self->flags & O_ACCMODE) == O_RDWR;
  if (--node->opens == 0)
    {
      g_hash_table_remove (cache->tree->open, node);
      node->ahead = node->ahead_end = 0;
    }
  if (cache->tree->closed)
    return;

  /* This can arrive after the next open has truncated the file. If the journal is full, the
   * sender tries again. */
  g_autoptr (GError) error = NULL;
  if ((node->writers == 0 || (writer && !dfs_dirty_is_rewrite (node)))
      && !dfs_dirty_commit (cache->queue, node, &error))
    dfs_tree_report (node->tree, error);
  if (node->opens == 0 && node->names == NULL)
    dfs_dirty_drop (cache->queue, node);
  if (node->dirty != NULL)
    cache->queue->wake (cache->queue->wake_data);
  dfs_node_release_kept (node, cache->transport);
}
