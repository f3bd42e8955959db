#include "cache/writeback/dirty.h"

#include "cache/journal/spool.h"

/* A replay takes the changes up to the number of the batch under way to be part of that batch. A
 * held change is in none, so it is journaled under a number that no batch has reached. */
#define HELD_SEQ_OFFSET (G_GUINT64_CONSTANT (1) << 32)

enum
{
  OVERDUE_MILLISECONDS = 1000,
  MAX_DIRTY_BYTES = 32 * 1024 * 1024,
  MAX_DIRTY_EXTENTS = 4096,
};

gboolean
dfs_dirty_is_rewrite (DfsNode *node)
{
  return node->dirty != NULL && node->dirty->change.kind == DFS_CHANGE_PUT
         && node->dirty->change.old_size > 0;
}

gboolean
dfs_dirty_is_bare_truncation (DfsNode *node)
{
  return dfs_dirty_is_rewrite (node) && node->size == 0;
}

/* A new inode would lose the file's other names or its owner, and needs a writable directory. */
gboolean
dfs_dirty_is_staged (DfsNode *node)
{
  if (node->dirty == NULL || node->dirty->change.kind != DFS_CHANGE_PUT)
    return FALSE;
  DfsNode *dir = dfs_node_parent (node);
  return (node->dirty->change.flags & DFS_CHANGE_WAS_ABSENT) != 0
         || (node->links == 1 && dir != NULL && !dfs_node_is_locked (dir)
             && node->base.uid == node->tree->probe->uid);
}

static DfsChange *
begin_dirty (DfsQueue *queue, DfsNode *node, DfsChangeKind kind, GError **error)
{
  if (node->lost || node->refusal != 0)
    {
      dfs_fail_errno (error, node->refusal != 0 ? node->refusal : ESTALE, "Writing a file");
      return NULL;
    }
  if (node->dirty == NULL)
    {
      node->dirty = dfs_pending_new (kind, NULL, NULL);
      DfsChange *change = &node->dirty->change;
      change->flags = DFS_CHANGE_WAS_FILE;
      change->extents = dfs_extents_new ();
      change->size = change->kept = change->old_size = node->size;
      change->old_mtime = node->mtime;
      g_hash_table_add (queue->dirty, dfs_node_ref (node));
      /* With work in hand, the sender looks at the dirty nodes by itself. */
      if (queue->changes.length == 0)
        queue->wake (queue->wake_data);
    }

  DfsChange *change = &node->dirty->change;
  if (kind == DFS_CHANGE_PUT || change->kind == DFS_CHANGE_APPEND)
    change->kind = kind == DFS_CHANGE_PATCH && (change->flags & DFS_CHANGE_WAS_ABSENT) != 0
                       ? DFS_CHANGE_PUT
                       : kind;
  return change;
}

gboolean
dfs_dirty_truncate (DfsQueue *queue, DfsNode *node, guint64 size, GError **error)
{
  if (size > DFS_MAX_FILE_BYTES)
    return dfs_fail_errno (error, EFBIG, "Truncating a file");
  DfsChange *change =
      begin_dirty (queue, node, size == 0 ? DFS_CHANGE_PUT : DFS_CHANGE_PATCH, error);
  if (change == NULL)
    return FALSE;
  dfs_extents_truncate (change->extents, size);
  change->kept = MIN (change->kept, size);
  node->size = change->size = size;
  node->mtime = node->ctime = dfs_now ();
  return TRUE;
}

static void
abandon_rewrite (DfsQueue *queue, DfsNode *node, int number)
{
  node->refusal = number;
  node->size = node->dirty->change.old_size;
  node->mtime = node->dirty->change.old_mtime;
  dfs_node_invalidate (node);
  dfs_dirty_drop (queue, node);
}

gboolean
dfs_dirty_write (DfsQueue *queue, DfsNode *node, DfsChangeKind kind, guint64 offset,
                 const void *data, gsize size, GError **error)
{
  DFS_ASSERT_LOCKED (&queue->tree->lock);
  guint64 start = kind == DFS_CHANGE_APPEND ? node->size : offset;
  if (size == 0 || start + size > DFS_MAX_FILE_BYTES)
    return size == 0 || dfs_fail_errno (error, EFBIG, "Writing a file");

  DfsExtent extent;
  g_autoptr (GError) failure = NULL;
  if (!dfs_journal_spool (queue->journal, data, size, &extent, &failure))
    {
      /* What has been written is no whole file, and must not replace one. */
      if (dfs_dirty_is_rewrite (node))
        abandon_rewrite (queue, node, dfs_error_to_errno (failure));
      dfs_tree_report (queue->tree, failure);
      return dfs_propagate (error, &failure);
    }
  DfsChange *change = begin_dirty (queue, node, kind, error);
  if (change == NULL)
    return FALSE;

  extent.offset = start;
  dfs_extents_add (change->extents, &extent);
  node->size = change->size = MAX (node->size, start + size);
  node->mtime = node->ctime = dfs_now ();
  node->dirty->written += size;
  if (start != offset)
    dfs_node_invalidate (node);
  if (!dfs_dirty_is_rewrite (node)
      && (node->dirty->written >= MAX_DIRTY_BYTES || change->extents->len >= MAX_DIRTY_EXTENTS))
    dfs_dirty_commit (queue, node, NULL);
  return TRUE;
}

/* Fills in what can change until the pending is queued. Returns %FALSE if nobody could ever see it.
 */
static gboolean
complete_dirty (DfsNode *node)
{
  DfsChange *change = &node->dirty->change;
  g_free (change->path);
  change->path = node->links > 0 ? dfs_node_path (node) : NULL;
  change->mode = node->mode;
  change->mtime = node->mtime;
  if (change->path == NULL)
    return FALSE;

  DfsNode *dir = dfs_node_parent (node);
  gboolean is_new = (change->flags & DFS_CHANGE_WAS_ABSENT) != 0;
  gboolean dir_locked = dir != NULL && dfs_node_is_locked (dir);
  gboolean in_place = !dfs_dirty_is_staged (node);

  change->flags &= DFS_CHANGE_WAS_ABSENT | DFS_CHANGE_WAS_FILE | (is_new ? DFS_CHANGE_GUARDED : 0);
  change->flags |= DFS_CHANGE_HAS_MTIME;
  if (change->kind == DFS_CHANGE_PUT)
    change->flags |= in_place ? DFS_CHANGE_IN_PLACE : DFS_CHANGE_HAS_MODE;
  if (change->kind == DFS_CHANGE_PATCH)
    change->flags |= DFS_CHANGE_GUARDED;
  if ((in_place && dfs_node_is_locked (node)) || (is_new && dir_locked))
    change->flags |= DFS_CHANGE_UNLOCK;
  return TRUE;
}

gboolean
dfs_dirty_commit (DfsQueue *queue, DfsNode *node, GError **error)
{
  if (node->dirty == NULL || !complete_dirty (node))
    return TRUE;
  DfsPending *pending = node->dirty;
  pending->node = dfs_node_ref (node);
  /* Making a file, or renaming one into place, changes its directory. */
  if (node->names != NULL && (pending->change.kind == DFS_CHANGE_PUT || node->unborn))
    pending->dirs[0] = dfs_node_ref (dfs_node_parent (node));
  if (!dfs_queue_add (queue, &node->dirty, error))
    {
      g_clear_pointer (&pending->dirs[0], dfs_node_unref);
      g_clear_pointer (&pending->node, dfs_node_unref);
      return FALSE;
    }
  g_hash_table_remove (queue->dirty, node);
  return TRUE;
}

gboolean
dfs_dirty_hold (DfsQueue *queue, DfsNode *node, GError **error)
{
  DfsPending *pending = node->dirty;
  if (!complete_dirty (node))
    return TRUE;
  if (pending->held_seq != 0)
    dfs_journal_unset_change (queue->journal, pending->held_seq);
  pending->change.seq = ++queue->last_seq + HELD_SEQ_OFFSET;
  dfs_journal_set_root (queue->journal, queue->tree->probe->root);
  dfs_journal_set_change (queue->journal, &pending->change);
  if (!dfs_journal_commit (queue->journal, FALSE, error))
    return FALSE;
  pending->held_seq = pending->change.seq;
  return TRUE;
}

static void
forget_held (DfsQueue *queue, DfsNode *node)
{
  DfsJournal *journal = queue->journal;
  if (node->dirty->held_seq == 0 || journal == NULL)
    return;
  dfs_journal_unset_change (journal, node->dirty->held_seq);
  dfs_journal_commit (journal, TRUE, NULL);
  node->dirty->held_seq = 0;
}

void
dfs_dirty_drop (DfsQueue *queue, DfsNode *node)
{
  if (node->dirty == NULL)
    return;
  forget_held (queue, node);
  g_clear_pointer (&node->dirty, dfs_pending_free);
  g_hash_table_remove (queue->dirty, node);
}

void
dfs_dirty_orphan (DfsQueue *queue, DfsNode *node)
{
  if (node->opens == 0)
    dfs_dirty_drop (queue, node);
  else if (node->dirty != NULL)
    forget_held (queue, node);
}

static gboolean
is_below (DfsNode *node, DfsNode *dir)
{
  while (node != NULL && node != dir)
    node = dfs_node_parent (node);
  return node == dir;
}

gboolean
dfs_dirty_commit_below (DfsQueue *queue, DfsNode *dir, GError **error)
{
  g_autoptr (GList) nodes = g_hash_table_get_keys (queue->dirty);
  for (GList *link = nodes; link != NULL; link = link->next)
    {
      g_autoptr (DfsNode) node = dfs_node_ref (link->data);
      if (is_below (node, dir) && !dfs_dirty_commit (queue, node, error))
        return FALSE;
    }
  return TRUE;
}

gint64
dfs_dirty_commit_overdue (DfsQueue *queue)
{
  gint64 now = g_get_monotonic_time ();
  gint64 next = DFS_FOREVER;
  g_autoptr (GList) nodes = g_hash_table_get_keys (queue->dirty);
  for (GList *link = nodes; link != NULL; link = link->next)
    {
      g_autoptr (DfsNode) node = dfs_node_ref (link->data);
      if (node->names == NULL || (node->writers > 0 && dfs_dirty_is_rewrite (node)))
        continue;
      if (now >= node->dirty->made_at + DFS_MILLISECONDS (OVERDUE_MILLISECONDS))
        {
          node->dirty->made_at = now;
          dfs_dirty_commit (queue, node, NULL);
        }
      if (node->dirty != NULL)
        next = MIN (next, node->dirty->made_at + DFS_MILLISECONDS (OVERDUE_MILLISECONDS));
    }
  return next;
}
