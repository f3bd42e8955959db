#include "cache/writeback/dirty.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cache/journal/segment.h"

/* A replay takes the changes up to the number of the batch under way to be part of that batch. A
 * held change is in none, so it is journaled under a number that no batch has reached. */
#define HELD_SEQ_OFFSET (G_GUINT64_CONSTANT (1) << 32)

#define TIME_FLAGS (DFS_CHANGE_HAS_MTIME | DFS_CHANGE_MTIME_IS_NOW)

enum
{
  OVERDUE_MILLISECONDS = 1000,
  HELD_MILLISECONDS = 200, /* the last close is followed by a release well within this */
  BRIEF_REWRITE_MILLISECONDS = 1000,
  MAX_DIRTY_BYTES = 32 * 1024 * 1024,
  MAX_DIRTY_EXTENTS = 4096,
};

gboolean
dfs_dirty_is_rewrite (DfsNode *node)
{
  return node->dirty != NULL && node->dirty->change.kind == DFS_CHANGE_PUT
         && node->dirty->change.assumed.size > 0;
}

gboolean
dfs_dirty_is_bare_truncation (DfsNode *node)
{
  return dfs_dirty_is_rewrite (node) && node->size == 0;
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

static DfsChange *
begin_dirty (DfsQueue *queue, DfsNode *node, DfsAccess access, DfsChangeKind kind, GError **error)
{
  if (node->lost || node->refusal != 0)
    {
      dfs_fail_errno (error, node->refusal != 0 ? node->refusal : ESTALE, "Writing a file");
      return NULL;
    }
  /* Each name may have come to another file meanwhile. */
  if (node->dirty != NULL && node->dirty->name_id != access.name_id && node->links > 1
      && !dfs_dirty_commit (queue, node, error))
    return NULL;
  if (node->dirty == NULL)
    {
      DfsAssumed assumed = dfs_node_assume (node);
      node->dirty = dfs_pending_new (kind, NULL, NULL);
      node->dirty->name_id = access.name_id;
      DfsChange *change = &node->dirty->change;
      change->flags = DFS_CHANGE_WAS_FILE | (kind == DFS_CHANGE_APPEND ? DFS_CHANGE_MAY_CREATE : 0);
      change->file = node->ino;
      change->assumed = assumed;
      change->extents = dfs_extents_new ();
      change->size = change->kept = node->size;
      g_hash_table_add (queue->dirty, dfs_node_ref (node));
      /* With work in hand, the sender looks at the dirty nodes by itself. */
      if (queue->changes.length == 0)
        queue->wake (queue->wake_data);
    }

  DfsChange *change = &node->dirty->change;
  gboolean is_new = (change->flags & DFS_CHANGE_WAS_ABSENT) != 0;
  if (kind == DFS_CHANGE_PUT)
    change->flags &= ~DFS_CHANGE_IF_MISSING;
  else if (kind == DFS_CHANGE_PATCH && change->kind == DFS_CHANGE_APPEND && is_new)
    change->flags |= DFS_CHANGE_IF_MISSING;
  if (kind == DFS_CHANGE_PUT || change->kind == DFS_CHANGE_APPEND)
    change->kind = kind == DFS_CHANGE_PATCH && is_new ? DFS_CHANGE_PUT : kind;
  change->flags &= ~TIME_FLAGS;
  change->assumed.opened_at = MIN (change->assumed.opened_at, access.opened_at);
  forget_held (queue, node);
  dfs_node_touch (node, TRUE);
  return change;
}

void
dfs_dirty_create (DfsQueue *queue, DfsNode *node, int flags)
{
  /* Someone else may be making the same log. */
  gboolean appends = (flags & (O_APPEND | O_EXCL | O_TRUNC)) == O_APPEND;
  DfsChange *change =
      begin_dirty (queue, node, (DfsAccess){ dfs_node_get_name_id (node), DFS_ANY_TIME },
                   appends ? DFS_CHANGE_APPEND : DFS_CHANGE_PUT, NULL);
  g_assert (change != NULL);
  change->flags = DFS_CHANGE_WAS_ABSENT;
  change->assumed.folders[0] = dfs_dir_assume (dfs_node_parent (node), NULL);
  if ((flags & O_EXCL) != 0)
    change->flags |= DFS_CHANGE_EXCLUSIVE;
  else if ((flags & O_TRUNC) == 0 && !appends)
    change->flags |= DFS_CHANGE_IF_MISSING;
}

gboolean
dfs_dirty_truncate (DfsQueue *queue, DfsNode *node, DfsAccess access, guint64 size, GError **error)
{
  if (size > DFS_MAX_FILE_BYTES)
    return dfs_fail_errno (error, EFBIG, "Truncating a file");
  DfsChange *change =
      begin_dirty (queue, node, access, size == 0 ? DFS_CHANGE_PUT : DFS_CHANGE_PATCH, error);
  if (change == NULL)
    return FALSE;
  dfs_extents_truncate (change->extents, size);
  change->kept = MIN (change->kept, size);
  dfs_node_set_size (node, change->size = size, 0);
  return TRUE;
}

/* The kernel does not tell whether the open had O_CREAT too, but nearly all such do. */
gboolean
dfs_dirty_rewrite (DfsQueue *queue, DfsNode *node, DfsAccess access, GError **error)
{
  if (!dfs_dirty_truncate (queue, node, access, 0, error))
    return FALSE;
  node->dirty->change.flags |= DFS_CHANGE_MAY_CREATE;
  node->dirty->change.assumed.opened_at = access.opened_at;
  node->dirty->emptied_at = dfs_monotonic_time ();
  return TRUE;
}

gboolean
dfs_dirty_carry_attrs (DfsNode *node, DfsChangeFlags flags)
{
  if (node->dirty == NULL || node->dirty->change.kind != DFS_CHANGE_PUT)
    return FALSE;
  DfsChange *change = &node->dirty->change;
  if ((flags & DFS_CHANGE_HAS_MTIME) != 0)
    change->flags &= ~TIME_FLAGS;
  change->flags |= flags;
  return TRUE;
}

static void
abandon_rewrite (DfsQueue *queue, DfsNode *node, int number)
{
  node->refusal = number;
  node->size = node->dirty->change.assumed.size;
  dfs_node_distrust (node);
  dfs_node_invalidate (node);
  dfs_dirty_drop (queue, node);
}

/* A few bytes that stay unsent for long would keep a whole shared data file on the disk. */
static DfsSegment **
own_segment (DfsNode *node)
{
  DfsPending *dirty = node->dirty;
  gboolean lingers =
      dirty != NULL && (dfs_dirty_is_rewrite (node) || node->names == NULL)
      && dfs_monotonic_time () > dirty->made_at + DFS_MILLISECONDS (OVERDUE_MILLISECONDS);
  return lingers ? &dirty->own_segment : NULL;
}

gboolean
dfs_dirty_write (DfsQueue *queue, DfsNode *node, DfsAccess access, gboolean append, guint64 offset,
                 const void *data, gsize size, GError **error)
{
  DFS_ASSERT_LOCKED (&queue->tree->lock);
  guint64 start = append ? node->size : offset;
  if (size == 0 || start + size > DFS_MAX_FILE_BYTES)
    return size == 0 || dfs_fail_errno (error, EFBIG, "Writing a file");

  DfsExtent extent;
  g_autoptr (GError) failure = NULL;
  if (!dfs_journal_write_data (queue->journal, own_segment (node), data, size, &extent, &failure))
    {
      /* What has been written is no whole file, and must not replace one. */
      if (dfs_dirty_is_rewrite (node))
        abandon_rewrite (queue, node, dfs_error_to_errno (failure));
      dfs_tree_report (queue->tree, failure);
      return dfs_propagate (error, &failure);
    }
  DfsChange *change =
      begin_dirty (queue, node, access, append ? DFS_CHANGE_APPEND : DFS_CHANGE_PATCH, error);
  if (change == NULL)
    return FALSE;

  extent.offset = start;
  dfs_extents_add (change->extents, &extent);
  dfs_node_set_size (node, change->size = MAX (node->size, start + size), size);
  node->dirty->written += size;
  if (start != offset)
    dfs_node_invalidate (node);
  if (!dfs_dirty_is_rewrite (node)
      && (node->dirty->written >= MAX_DIRTY_BYTES || change->extents->len >= MAX_DIRTY_EXTENTS))
    dfs_dirty_commit (queue, node, NULL);
  return TRUE;
}

/* Fills in what can change until it is queued. Returns %FALSE if nobody could ever see it. */
static gboolean
complete_dirty (DfsNode *node)
{
  DfsChange *change = &node->dirty->change;
  guint64 last_used = dfs_node_get_name_id (node);
  gboolean has_its_name = dfs_node_use_name (node, node->dirty->name_id);
  g_free (change->path);
  change->path = node->links > 0 ? dfs_node_path (node) : NULL;
  DfsNode *dir = dfs_node_parent (node);
  dfs_node_use_name (node, last_used);
  change->mode = node->mode;
  change->mtime = node->mtime;
  if (change->path == NULL)
    return FALSE;

  /* A quick rewrite counts as one change by name, made at its close, so the last one wins. Through
   * another name than the one that was opened, only the very file will do. */
  gint64 brief_until = node->dirty->emptied_at + DFS_MILLISECONDS (BRIEF_REWRITE_MILLISECONDS);
  if (!has_its_name)
    change->assumed.opened_at = 0;
  else if (node->dirty->emptied_at != 0 && dfs_monotonic_time () < brief_until)
    change->assumed.opened_at = DFS_ANY_TIME;
  if ((change->flags & DFS_CHANGE_WAS_FILE) != 0 && dir != NULL)
    change->assumed.folders[0] = dfs_dir_assume (dir, &change->assumed);

  gboolean was_read_only = node->tree->probe->uid != 0 && (change->assumed.mode & S_IWUSR) == 0;
  if ((change->flags & DFS_CHANGE_WAS_ABSENT) != 0 ? dir != NULL && dfs_node_is_locked (dir)
                                                   : was_read_only)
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
  if (node->names != NULL && node->unborn)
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
  pending->held_at = dfs_monotonic_time ();
  queue->wake (queue->wake_data);
  return TRUE;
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
  gint64 now = dfs_monotonic_time ();
  gint64 next = DFS_FOREVER;
  g_autoptr (GList) nodes = g_hash_table_get_keys (queue->dirty);
  for (GList *link = nodes; link != NULL; link = link->next)
    {
      g_autoptr (DfsNode) node = dfs_node_ref (link->data);
      gint64 held_until = node->dirty->held_at + DFS_MILLISECONDS (HELD_MILLISECONDS);
      if (now >= held_until)
        forget_held (queue, node);
      else if (node->dirty->held_seq != 0)
        next = MIN (next, held_until);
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
