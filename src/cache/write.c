/* Writes gather in a node's dirty op, which is queued at a close, at a barrier or when overdue. */
#include <fcntl.h>

#include "cache/private.h"
#include "cache/spool.h"

#define MAX_FILE_BYTES (G_GUINT64_CONSTANT (1) << 50)
/* A held change must come after any batch that a replay finds under way, as it is in none. */
#define HELD_SEQ_OFFSET (G_GUINT64_CONSTANT (1) << 32)

enum
{
  OVERDUE_MILLISECONDS = 1000,
  MAX_DIRTY_BYTES = 32 * 1024 * 1024,
  MAX_DIRTY_EXTENTS = 4096,
};

/* Until it is closed, it stays here, so that the old bytes stay until the new are whole. */
gboolean
dfs_node_is_rewrite (DfsNode *self)
{
  return self->dirty != NULL && self->dirty->change.kind == DFS_CHANGE_PUT
         && self->dirty->change.old_size > 0;
}

gboolean
dfs_node_is_bare_truncation (DfsNode *self)
{
  return dfs_node_is_rewrite (self) && self->size == 0;
}

/* A new inode would lose the file's other names or its owner, and needs a writable directory. */
gboolean
dfs_node_is_staged (DfsNode *self)
{
  if (self->dirty == NULL || self->dirty->change.kind != DFS_CHANGE_PUT)
    return FALSE;
  DfsNode *dir = dfs_node_parent (self);
  return (self->dirty->change.flags & DFS_CHANGE_WAS_ABSENT) != 0
         || (self->links == 1 && dir != NULL && !dfs_node_is_locked (dir)
             && self->base.uid == self->cache->probe->uid);
}

static DfsChange *
begin_dirty (DfsNode *self, DfsChangeKind kind, GError **error)
{
  if (self->lost || self->refusal != 0)
    {
      dfs_fail_errno (error, self->refusal != 0 ? self->refusal : ESTALE, "Writing a file");
      return NULL;
    }
  if (self->dirty == NULL)
    {
      if (!dfs_queue_open_journal (self->cache, error))
        return NULL;
      self->dirty = dfs_op_new (kind, NULL, NULL);
      DfsChange *change = &self->dirty->change;
      change->flags = DFS_CHANGE_WAS_FILE;
      change->extents = dfs_extents_new ();
      change->size = change->kept = change->old_size = self->size;
      change->old_mtime = self->mtime;
      g_hash_table_add (self->cache->dirty, dfs_node_ref (self));
      /* With work in hand, the sender looks at the dirty nodes by itself. */
      if (self->cache->queue.length == 0)
        dfs_sender_wake (self->cache);
    }

  DfsChange *change = &self->dirty->change;
  if (kind == DFS_CHANGE_PUT || change->kind == DFS_CHANGE_APPEND)
    change->kind = kind == DFS_CHANGE_PATCH && (change->flags & DFS_CHANGE_WAS_ABSENT) != 0
                       ? DFS_CHANGE_PUT
                       : kind;
  return change;
}

gboolean
dfs_node_truncate (DfsNode *self, guint64 size, GError **error)
{
  if (size > MAX_FILE_BYTES)
    return dfs_fail_errno (error, EFBIG, "Truncating a file");
  DfsChange *change = begin_dirty (self, size == 0 ? DFS_CHANGE_PUT : DFS_CHANGE_PATCH, error);
  if (change == NULL)
    return FALSE;
  dfs_extents_truncate (change->extents, size);
  change->kept = MIN (change->kept, size);
  self->size = change->size = size;
  self->mtime = self->ctime = dfs_now ();
  return TRUE;
}

static void
abandon_rewrite (DfsNode *self, int number)
{
  self->refusal = number;
  self->size = self->dirty->change.old_size;
  self->mtime = self->dirty->change.old_mtime;
  dfs_node_invalidate (self);
  dfs_node_drop_dirty (self);
}

gboolean
dfs_file_write (DfsFile *self, off_t offset, const void *data, gsize size, gboolean append,
                GCancellable *cancellable, GError **error)
{
  DfsNode *node = self->node;
  DfsCache *cache = node->cache;
  DFS_LOCK (&cache->lock);
  /* A change to part of a file is refused unless it starts from the sandbox's version. */
  if (!dfs_queue_wait_for_room (cache, cancellable, error)
      || !(append ? dfs_cache_check (cache, error) : dfs_node_refresh (node, cancellable, error)))
    return FALSE;
  guint64 start = append ? node->size : (guint64) offset;
  if (size == 0 || start + size > MAX_FILE_BYTES)
    return size == 0 || dfs_fail_errno (error, EFBIG, "Writing a file");

  DfsExtent extent;
  g_autoptr (GError) failure = NULL;
  if (!dfs_queue_open_journal (cache, &failure)
      || !dfs_journal_spool (cache->journal, data, size, &extent, &failure))
    {
      /* What has been written is no whole file, and must not replace one. */
      if (dfs_node_is_rewrite (node))
        abandon_rewrite (node, dfs_error_to_errno (failure));
      dfs_report_own (cache, failure);
      return dfs_propagate (error, &failure);
    }
  DfsChangeKind kind = append ? DFS_CHANGE_APPEND : DFS_CHANGE_PATCH;
  if (!append && node->size == 0 && (self->flags & O_TRUNC) != 0)
    kind = DFS_CHANGE_PUT;
  DfsChange *change = begin_dirty (node, kind, error);
  if (change == NULL)
    return FALSE;

  extent.offset = start;
  dfs_extents_add (change->extents, &extent);
  node->size = change->size = MAX (node->size, start + size);
  node->mtime = node->ctime = dfs_now ();
  node->dirty->written += size;
  if (start != (guint64) offset)
    dfs_node_invalidate (node);
  if (!dfs_node_is_rewrite (node)
      && (node->dirty->written >= MAX_DIRTY_BYTES || change->extents->len >= MAX_DIRTY_EXTENTS))
    dfs_node_commit (node, NULL);
  return TRUE;
}

/* Fills in what can change until the op is queued. Returns %FALSE if nobody could ever see it. */
static gboolean
complete_dirty (DfsNode *self)
{
  DfsChange *change = &self->dirty->change;
  g_free (change->path);
  change->path = self->links > 0 ? dfs_node_path (self) : NULL;
  change->mode = self->mode;
  change->mtime = self->mtime;
  if (change->path == NULL)
    return FALSE;

  DfsNode *dir = dfs_node_parent (self);
  gboolean is_new = (change->flags & DFS_CHANGE_WAS_ABSENT) != 0;
  gboolean dir_locked = dir != NULL && dfs_node_is_locked (dir);
  gboolean in_place = !dfs_node_is_staged (self);

  change->flags &= DFS_CHANGE_WAS_ABSENT | DFS_CHANGE_WAS_FILE | (is_new ? DFS_CHANGE_GUARDED : 0);
  change->flags |= DFS_CHANGE_HAS_MTIME;
  if (change->kind == DFS_CHANGE_PUT)
    change->flags |= in_place ? DFS_CHANGE_IN_PLACE : DFS_CHANGE_HAS_MODE;
  if (change->kind == DFS_CHANGE_PATCH)
    change->flags |= DFS_CHANGE_GUARDED;
  if ((in_place && dfs_node_is_locked (self)) || (is_new && dir_locked))
    change->flags |= DFS_CHANGE_UNLOCK;
  return TRUE;
}

gboolean
dfs_node_commit (DfsNode *self, GError **error)
{
  if (self->dirty == NULL || !complete_dirty (self))
    return TRUE;
  DfsOp *op = self->dirty;
  op->node = dfs_node_ref (self);
  /* Making a file, or renaming one into place, changes its directory. */
  if (self->names != NULL && (op->change.kind == DFS_CHANGE_PUT || self->unborn))
    op->dirs[0] = dfs_node_ref (dfs_node_parent (self));
  if (!dfs_queue_add (self->cache, &self->dirty, error))
    {
      g_clear_pointer (&op->dirs[0], dfs_node_unref);
      g_clear_pointer (&op->node, dfs_node_unref);
      return FALSE;
    }
  g_hash_table_remove (self->cache->dirty, self);
  return TRUE;
}

gboolean
dfs_node_hold (DfsNode *self, GError **error)
{
  DfsCache *cache = self->cache;
  DfsOp *op = self->dirty;
  if (!complete_dirty (self))
    return TRUE;
  if (op->held_seq != 0)
    dfs_journal_unset_change (cache->journal, op->held_seq);
  op->change.seq = ++cache->last_seq + HELD_SEQ_OFFSET;
  dfs_journal_set_root (cache->journal, cache->probe->root);
  dfs_journal_set_change (cache->journal, &op->change);
  if (!dfs_journal_commit (cache->journal, FALSE, error))
    return FALSE;
  op->held_seq = op->change.seq;
  return TRUE;
}

static void
forget_held (DfsNode *self)
{
  DfsJournal *journal = self->cache->journal;
  if (self->dirty->held_seq == 0 || journal == NULL)
    return;
  dfs_journal_unset_change (journal, self->dirty->held_seq);
  dfs_journal_commit (journal, TRUE, NULL);
  self->dirty->held_seq = 0;
}

void
dfs_node_drop_dirty (DfsNode *self)
{
  if (self->dirty == NULL)
    return;
  forget_held (self);
  g_clear_pointer (&self->dirty, dfs_op_free);
  g_hash_table_remove (self->cache->dirty, self);
}

void
dfs_node_orphan_dirty (DfsNode *self)
{
  if (self->opens == 0)
    dfs_node_drop_dirty (self);
  else if (self->dirty != NULL)
    forget_held (self);
}

static gboolean
is_below (DfsNode *node, DfsNode *dir)
{
  while (node != NULL && node != dir)
    node = dfs_node_parent (node);
  return node == dir;
}

gboolean
dfs_commit_below (DfsCache *self, DfsNode *dir, GError **error)
{
  g_autoptr (GList) nodes = g_hash_table_get_keys (self->dirty);
  for (GList *link = nodes; link != NULL; link = link->next)
    {
      g_autoptr (DfsNode) node = dfs_node_ref (link->data);
      if (is_below (node, dir) && !dfs_node_commit (node, error))
        return FALSE;
    }
  return TRUE;
}

gint64
dfs_commit_overdue (DfsCache *self)
{
  gint64 now = g_get_monotonic_time ();
  gint64 next = DFS_FOREVER;
  g_autoptr (GList) nodes = g_hash_table_get_keys (self->dirty);
  for (GList *link = nodes; link != NULL; link = link->next)
    {
      g_autoptr (DfsNode) node = dfs_node_ref (link->data);
      if (node->names == NULL || (node->writers > 0 && dfs_node_is_rewrite (node)))
        continue;
      if (now >= node->dirty->made_at + DFS_MILLISECONDS (OVERDUE_MILLISECONDS))
        {
          node->dirty->made_at = now;
          dfs_node_commit (node, NULL);
        }
      if (node->dirty != NULL)
        next = MIN (next, node->dirty->made_at + DFS_MILLISECONDS (OVERDUE_MILLISECONDS));
    }
  return next;
}
