/* Open files. */
#include <fcntl.h>
#include <unistd.h>

#include "cache/guard.h"
#include "cache/tree/readers.h"

enum
{
  OPEN_TO_EXECUTE = 0x20, /* the kernel's __FMODE_EXEC */
};

static gboolean
reads_old_bytes (int flags)
{
  return (flags & O_ACCMODE) != O_WRONLY && (flags & O_TRUNC) == 0;
}

static DfsAccess
begin_access (DfsNode *node)
{
  DfsAccess access = { dfs_node_get_name_id (node), dfs_sandbox_clock_floor (&node->tree->clock) };
  if (node->opens == 0)
    {
      node->opened_at = access.opened_at;
      /* A file from the same tick of the clock may have come after the open. */
      node->born_by = MAX (access.opened_at - 1, MAX (node->base.ctime, node->ours_until));
    }
  return access;
}

static DfsFile *
file_new (DfsNode *node, int flags, DfsAccess access)
{
  DfsFile *self = g_new0 (DfsFile, 1);
  self->node = dfs_node_ref (node);
  self->flags = flags;
  self->access = access;
  node->opens++;
  node->writers += (flags & O_ACCMODE) != O_RDONLY;
  node->mappable += (flags & O_ACCMODE) == O_RDWR;
  if (reads_old_bytes (flags))
    dfs_node_add_reader (node);
  g_hash_table_add (node->tree->open, node);
  return self;
}

static gboolean
may_write (int flags)
{
  return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
}

static DfsFile *
open_existing (DfsNode *node, int flags, GError **error)
{
  DfsCache *cache = dfs_cache_of (node);
  int mask = ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) | (may_write (flags) ? W_OK : 0);
  /* ESTALE makes the kernel look the name up again. */
  if (!S_ISREG (node->mode) || node->lost)
    {
      dfs_fail_errno (error, S_ISDIR (node->mode) ? EISDIR : ESTALE, "Opening a file");
      return NULL;
    }
  if (!dfs_node_permits (node, mask, error)
      || (may_write (flags) && !dfs_node_check_claim (node, error)))
    return NULL;
  if (node->opens == 0 || (flags & O_TRUNC) != 0)
    node->refusal = 0;
  DfsAccess access = begin_access (node);
  if ((flags & O_TRUNC) != 0
      && !(dfs_writeback_open (cache->writeback, error)
           && dfs_dirty_rewrite (cache->queue, node, access, error)))
    return NULL;
  return file_new (node, flags, access);
}

/* rsync opens each file that it is about to replace, and reads none. */
static DfsSettle
choose_settling (DfsCallFlags call)
{
  if ((call & DFS_CALL_AFTER_TWO_UNREAD) != 0)
    return DFS_SETTLE_AT_READ;
  return (call & DFS_CALL_AFTER_UNREAD) != 0 ? DFS_SETTLE_BY_CHECKING : DFS_SETTLE_BY_FETCHING;
}

/* An open's reply has no room for a size, and mmap, splice and copy_file_range never ask for one.
 * So where the size is news to the kernel, only a lookup can tell it before they use the old one.
 */
static gboolean
prepare_to_read (DfsNode *node, DfsCallFlags call, DfsReadPattern *pattern,
                 GCancellable *cancellable, GError **error)
{
  gboolean is_retry = (call & DFS_CALL_IS_RETRY) != 0;
  gboolean is_settled = is_retry && node->awaits_open_retry && node->was_fetched;
  if (!is_settled
      && !(dfs_node_permits (node, R_OK, error)
           && dfs_version_settle (dfs_cache_of (node)->downloader, node, choose_settling (call),
                                  pattern, cancellable, error)))
    return FALSE;
  node->awaits_open_retry = node->kernel_size_is_stale && !is_retry;
  if (node->awaits_open_retry)
    return dfs_fail_errno (error, ESTALE, "Opening a file whose size has changed");
  node->reads_unsafe |= node->kernel_size_is_stale && node->opens == 0;
  return TRUE;
}

DfsFile *
dfs_node_open (DfsNode *self, int flags, DfsCallFlags call, DfsPages *out_pages,
               GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (self);
  DFS_LOCK (&self->tree->lock);
  guint64 name_id = dfs_node_get_name_id (self);
  self->lost_git_name &= (call & DFS_CALL_IS_RETRY) == 0;
  DfsReadPattern pattern = { 0 };
  g_autoptr (GBytes) judged = NULL;
  if (((flags & O_TRUNC) != 0
       && !dfs_writeback_wait_while_held (cache->writeback, cancellable, error))
      || !dfs_lister_refresh_node (cache->lister, self, cancellable, error)
      || (reads_old_bytes (flags) && S_ISREG (self->mode)
          && !(prepare_to_read (self, call, &pattern, cancellable, error)
               && dfs_guard_check_read (self, &judged, cancellable, error)))
      || ((flags & OPEN_TO_EXECUTE) != 0 && !dfs_guard_check_execute (self, TRUE, call, error)))
    return NULL;
  if (!dfs_node_use_name (self, name_id) && self->names != NULL)
    {
      dfs_fail_errno (error, ESTALE, "Opening a name that now leads to another file");
      return NULL;
    }
  DfsFile *file = open_existing (self, flags, error);
  if (file == NULL)
    return NULL;
  file->pattern = pattern;
  file->was_opened_cold =
      reads_old_bytes (flags) && self->size > 0 && (!self->was_read || self->kernel_is_stale);
  if (judged != NULL && !may_write (flags))
    {
      file->judged = g_steal_pointer (&judged);
      *out_pages = DFS_PAGES_BYPASS;
      return file;
    }
  *out_pages = self->kernel_is_stale ? DFS_PAGES_DROP : DFS_PAGES_KEEP;
  self->kernel_is_stale = FALSE;
  return file;
}

/* With `sync`, an open with O_EXCL succeeds only once the sandbox has given us the name. */
static gboolean
confirm_claim (DfsNode *node, int flags, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (node);
  if (!cache->sync || (flags & O_EXCL) == 0)
    return TRUE;
  g_autofree char *path = dfs_node_path (node);
  return dfs_dirty_commit (cache->queue, node, error)
         && dfs_writeback_confirm (cache->writeback, node, path, cancellable, error);
}

static DfsFile *
open_new (DfsNode *dir, const char *name, mode_t mode, int flags, GCancellable *cancellable,
          GError **error)
{
  g_autoptr (DfsNode) node = dfs_dir_add_file (dir, name, mode, flags, error);
  if (node == NULL || !confirm_claim (node, flags, cancellable, error))
    return NULL;
  return file_new (node, flags | O_TRUNC, begin_access (node));
}

DfsFile *
dfs_node_create (DfsNode *dir, const char *name, mode_t mode, int flags, struct stat *out_stat,
                 GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&dir->tree->lock);
  if (!dfs_dir_prepare (dir, cancellable, error))
    return NULL;
  DfsNode *existing = (flags & O_EXCL) == 0 ? dfs_dir_use (dir, name) : NULL;
  DfsFile *file = existing != NULL ? open_existing (existing, flags, error)
                                   : open_new (dir, name, mode, flags, cancellable, error);
  if (file != NULL)
    dfs_node_fill_stat (file->node, out_stat);
  return file;
}

gboolean
dfs_file_was_opened_cold (DfsFile *self)
{
  return self->was_opened_cold;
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
  if (self->judged != NULL)
    {
      gsize start = MIN ((gsize) offset, g_bytes_get_size (self->judged));
      return g_bytes_new_from_bytes (self->judged, start,
                                     MIN (size, g_bytes_get_size (self->judged) - start));
    }
  DFS_LOCK (&node->tree->lock);
  guint64 old_size = node->size;
  if (!dfs_lister_refresh_node (cache->lister, node, cancellable, error))
    return NULL;
  dfs_node_use_name (node, self->access.name_id);
  g_autoptr (GBytes) data = dfs_downloader_read (cache->downloader, node, &self->pattern, offset,
                                                 size, cancellable, error);
  if (data == NULL || !dfs_version_confirm (cache->downloader, node, cancellable, error))
    return NULL;
  gboolean was_cut = g_bytes_get_size (data) < size && node->size < old_size && node->writers == 0;
  if (node->reads_unsafe || was_cut)
    {
      dfs_fail_errno (error, ESTALE, "Reading a file whose size changed during the call");
      return NULL;
    }
  if (g_bytes_get_size (data) > 0)
    dfs_node_note_read (node, offset + g_bytes_get_size (data) - 1);
  return g_steal_pointer (&data);
}

/* The kernel has no other copy of the page, so it is taken even while the sandbox is away. */
static gboolean
write_mapped_page (DfsFile *self, off_t offset, const void *data, gsize size,
                   GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  g_autoptr (GError) failure = NULL;
  if (!dfs_writeback_wait_for_room (cache->writeback, cancellable, &failure)
      && dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK))
    return dfs_propagate (error, &failure);
  g_clear_error (&failure);

  if (node->stale_pages > 0)
    dfs_fail_errno (&failure, ESTALE, "Writing a page of a file that someone else changed");
  else if (dfs_writeback_open (cache->writeback, &failure)
           && dfs_dirty_write (cache->queue, node, self->access, FALSE, offset, data, size,
                               &failure))
    return TRUE;
  if (node->names != NULL || node->lost)
    dfs_writeback_refuse_write (cache->writeback, node, offset, data, size, failure);
  return dfs_propagate (error, &failure);
}

gboolean
dfs_file_write (DfsFile *self, off_t offset, const void *data, gsize size, DfsWriteKind kind,
                GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  DFS_LOCK (&node->tree->lock);
  if (kind == DFS_WRITE_MAPPED_PAGE)
    return write_mapped_page (self, offset, data, size, cancellable, error);
  /* A change to part of a file is refused unless it starts from the sandbox's version. */
  gboolean append = kind == DFS_WRITE_AT_END;
  if (!dfs_writeback_wait_while_held (cache->writeback, cancellable, error)
      || !dfs_writeback_wait_for_room (cache->writeback, cancellable, error)
      || !(append ? dfs_source_check (&cache->source, error)
                  : dfs_lister_refresh_node (cache->lister, node, cancellable, error))
      || !dfs_dirty_write (cache->queue, node, self->access, append, offset, data, size, error))
    return FALSE;
  dfs_guard_note_write (self, offset, data, size, kind);
  return TRUE;
}

gboolean
dfs_file_extend (DfsFile *self, guint64 size, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  DFS_LOCK (&node->tree->lock);
  return dfs_writeback_wait_while_held (cache->writeback, cancellable, error)
         && dfs_writeback_wait_for_room (cache->writeback, cancellable, error)
         && dfs_lister_refresh_node (cache->lister, node, cancellable, error)
         && (size <= node->size
             || dfs_dirty_truncate (cache->queue, node, self->access, size, error));
}

static gboolean
check_refusal (DfsNode *node, GError **error)
{
  return node->refusal == 0
         || dfs_fail_errno (error, node->refusal, "An earlier write was refused");
}

gboolean
dfs_file_awaits_last_close (DfsFile *self)
{
  DfsNode *node = self->node;
  DFS_LOCK (&node->tree->lock);
  return dfs_cache_of (node)->sync ? dfs_dirty_is_bare_truncation (node)
                                   : dfs_dirty_is_rewrite (node);
}

gboolean
dfs_file_flush (DfsFile *self, GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  if (!may_write (self->flags))
    return TRUE;
  DFS_LOCK (&cache->tree->lock);
  if (cache->tree->closed)
    return dfs_source_check (&cache->source, error);
  if (cache->sync && cancellable == DFS_NO_WAIT && dfs_node_is_busy (node))
    return dfs_may_wait (cancellable, error);

  dfs_guard_approve_written (self);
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
  /* The kernel has sent a file's own mapped pages already. */
  if (self->dir != NULL && cancellable != DFS_NO_WAIT)
    dfs_tree_invalidate_open (cache->tree, TRUE);
  DFS_LOCK (&cache->tree->lock);
  if (cache->tree->closed)
    return dfs_source_check (&cache->source, error);
  if (cancellable == DFS_NO_WAIT
      && (self->dir != NULL || dfs_node_is_busy (self) || cache->queue->changes.length > 0))
    return dfs_may_wait (cancellable, error);

  /* A file is not in the sandbox under its name until its directories' renames are. */
  if (!(self->dir != NULL ? dfs_dirty_commit_below (cache->queue, self, error)
                          : dfs_dirty_commit (cache->queue, self, error)))
    return FALSE;
  guint64 seq = self->dir != NULL ? cache->queue->last_seq : self->last_seq;
  for (DfsNode *dir = dfs_node_parent (self); dir != NULL; dir = dfs_node_parent (dir))
    seq = MAX (seq, dir->last_seq);
  return dfs_writeback_wait_for (cache->writeback, seq, cancellable, error)
         && dfs_refusals_check (cache->refusals, self, self->refusal == 0, error)
         && (self->dir != NULL || check_refusal (self, error));
}

void
dfs_file_release (DfsFile *file)
{
  g_autofree DfsFile *self = file;
  g_autoptr (DfsNode) node = self->node;
  DfsCache *cache = dfs_cache_of (node);
  DFS_LOCK (&cache->tree->lock);
  g_clear_pointer (&self->data_ranges, g_array_unref);
  g_clear_pointer (&self->judged, g_bytes_unref);
  if (self->written != NULL)
    g_string_free (self->written, TRUE);
  gboolean writer = (self->flags & O_ACCMODE) != O_RDONLY;
  node->writers -= writer;
  node->mappable -= (self->flags & O_ACCMODE) == O_RDWR;
  if (--node->opens == 0)
    {
      g_hash_table_remove (cache->tree->open, node);
      node->ahead = node->ahead_end = 0;
      dfs_node_clear_readers (node);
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
