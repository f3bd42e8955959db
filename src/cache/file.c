/* Opening and closing files. */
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
  g_hash_table_add (node->cache->open, node);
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
  if ((flags & O_TRUNC) != 0 && !dfs_node_truncate (node, 0, error))
    return NULL;
  return file_new (node, flags);
}

DfsFile *
dfs_node_open (DfsNode *self, int flags, gboolean *out_unchanged, GCancellable *cancellable,
               GError **error)
{
  DFS_LOCK (&self->cache->lock);
  DfsFile *file =
      dfs_node_refresh (self, cancellable, error) ? open_existing (self, flags, error) : NULL;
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
  DFS_LOCK (&dir->cache->lock);
  if (!dfs_queue_admit (dir->cache, cancellable, error)
      || !dfs_dir_refresh (dir, cancellable, error))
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
  DfsCache *cache = node->cache;
  if ((self->flags & O_ACCMODE) == O_RDONLY && (self->flags & O_TRUNC) == 0)
    return TRUE;
  DFS_LOCK (&cache->lock);
  if (cache->closed)
    return dfs_cache_check (cache, error);
  if (cache->options.sync && cancellable == DFS_NO_WAIT && dfs_node_is_busy (node))
    return dfs_may_wait (cancellable, error);

  /* A shell closes a copy of the descriptor between truncating and writing. */
  if (dfs_node_is_bare_truncation (node))
    return dfs_node_hold (node, error);
  if (!dfs_node_commit (node, error))
    return FALSE;
  if (cache->options.sync && !dfs_queue_wait_for (cache, node->last_seq, cancellable, error))
    return FALSE;
  return check_refusal (node, error);
}

gboolean
dfs_node_fsync (DfsNode *self, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = self->cache;
  DFS_LOCK (&cache->lock);
  if (cache->closed)
    return dfs_cache_check (cache, error);
  if (cancellable == DFS_NO_WAIT
      && (self->dir != NULL || dfs_node_is_busy (self) || cache->queue.length > 0))
    return dfs_may_wait (cancellable, error);

  /* A file is not in the sandbox under its name until its directories' renames are. */
  g_autofree char *path = dfs_node_path (self);
  if (!(self->dir != NULL ? dfs_commit_below (cache, self, error) : dfs_node_commit (self, error)))
    return FALSE;
  guint64 seq = self->dir != NULL ? cache->last_seq : self->last_seq;
  for (DfsNode *dir = dfs_node_parent (self); dir != NULL; dir = dfs_node_parent (dir))
    seq = MAX (seq, dir->last_seq);
  return dfs_queue_wait_for (cache, seq, cancellable, error)
         && (path == NULL || dfs_refusals_check (cache, path, error))
         && (self->dir != NULL || check_refusal (self, error));
}

void
dfs_node_release_kept (DfsNode *self)
{
  if (self->kept_as == NULL || self->opens > 0 || self->pending > 0)
    return;
  dfs_remote_remove_later (self->cache->remote, self->kept_as);
  g_clear_pointer (&self->kept_as, g_free);
}

void
dfs_file_release (DfsFile *file)
{
  g_autofree DfsFile *self = file;
  g_autoptr (DfsNode) node = self->node;
  DfsCache *cache = node->cache;
  DFS_LOCK (&cache->lock);
  gboolean writer = (self->flags & O_ACCMODE) != O_RDONLY;
  node->writers -= writer;
  node->mappable -= (self->flags & O_ACCMODE) == O_RDWR;
  if (--node->opens == 0)
    {
      g_hash_table_remove (cache->open, node);
      node->ahead = node->ahead_end = 0;
    }
  if (cache->closed)
    return;

  /* This can arrive after the next open has truncated the file. If the journal is full, the
   * sender tries again. */
  g_autoptr (GError) error = NULL;
  if ((node->writers == 0 || (writer && !dfs_node_is_rewrite (node)))
      && !dfs_node_commit (node, &error))
    dfs_report_own (cache, error);
  if (node->opens == 0 && node->names == NULL)
    dfs_node_drop_dirty (node);
  if (node->dirty != NULL)
    dfs_sender_wake (cache);
  dfs_node_release_kept (node);
}
