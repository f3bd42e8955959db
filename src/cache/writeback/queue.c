#include "cache/writeback/queue.h"

#include "cache/journal/segment.h"

enum
{
  MAX_QUEUED_BYTES = 256 * 1024 * 1024,
  MAX_QUEUED_CHANGES = 20000,
  MAX_MERGED_EXTENTS = 64, /* each merge writes them all to the journal again */
};

DfsQueue *
dfs_queue_new (DfsTree *tree, void (*wake) (gpointer data), gpointer wake_data)
{
  DfsQueue *self = g_new0 (DfsQueue, 1);
  self->tree = tree;
  self->dirty = g_hash_table_new_full (NULL, NULL, (GDestroyNotify) dfs_node_unref, NULL);
  self->wake = wake;
  self->wake_data = wake_data;
  return self;
}

void
dfs_queue_free (DfsQueue *self)
{
  g_assert (self->changes.length == 0);
  g_hash_table_unref (self->dirty);
  g_free (self);
}

static void
count_vacated (DfsNode *dir, const char *path, int step)
{
  const char *name = strrchr (path, '/') + 1;
  if (dir->dir->vacated == NULL)
    dir->dir->vacated = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  int count = GPOINTER_TO_INT (g_hash_table_lookup (dir->dir->vacated, name)) + step;
  if (count > 0)
    g_hash_table_replace (dir->dir->vacated, g_strdup (name), GINT_TO_POINTER (count));
  else
    g_hash_table_remove (dir->dir->vacated, name);
}

/* Marks what a listing must leave alone while @pending is queued. @step is 1 or -1. */
static void
count_change (DfsQueue *self, DfsPending *pending, int step)
{
  const DfsChange *change = &pending->change;
  self->bytes += step * dfs_change_data_size (change);
  if (pending->node == NULL)
    return;
  pending->node->pending += step;
  if (pending->victim != NULL)
    pending->victim->pending += step;
  for (gsize i = 0; i < G_N_ELEMENTS (pending->dirs) && pending->dirs[i] != NULL; i++)
    pending->dirs[i]->dir->changing += step;
  if (pending->dirs[1] != NULL)
    count_vacated (pending->dirs[1], change->source, step);
  else if (pending->dirs[0] != NULL
           && (change->kind == DFS_CHANGE_UNLINK || change->kind == DFS_CHANGE_RMDIR))
    count_vacated (pending->dirs[0], change->path, step);

  if (change->extents != NULL)
    pending->node->layers = step > 0 ? g_list_prepend (pending->node->layers, pending)
                                     : g_list_remove (pending->node->layers, pending);
  if (dfs_change_origin (change) == NULL && change->keep_as == NULL)
    return;
  if (step > 0)
    g_queue_push_tail_link (&self->moves, &pending->in_moves);
  else
    g_queue_unlink (&self->moves, &pending->in_moves);
}

void
dfs_queue_push (DfsQueue *self, DfsPending *pending)
{
  self->last_seq = MAX (self->last_seq, pending->change.seq);
  if (pending->node != NULL)
    pending->node->last_seq = pending->change.seq;
  g_queue_push_tail_link (&self->changes, &pending->in_queue);
  count_change (self, pending, 1);
  /* A sender that is about to send need not hear of each change. */
  if (self->changes.length == 1 || pending->change.size > 1024 * 1024)
    self->wake (self->wake_data);
}

static gboolean
can_merge (const DfsPending *earlier, const DfsPending *later)
{
  const DfsChange *first = &earlier->change;
  const DfsChange *second = &later->change;
  if (earlier->node == NULL || earlier->node != later->node || earlier->shift != 0
      || first->extents == NULL || !g_str_equal (first->path, second->path)
      || first->extents->len > MAX_MERGED_EXTENTS)
    return FALSE;
  if (second->extents == NULL)
    return second->kind == DFS_CHANGE_ATTRS && first->kind == DFS_CHANGE_PUT;
  /* A size that the sandbox cannot give a file must not take the earlier change down with it. */
  if (second->size > second->kept + dfs_change_data_size (second))
    return FALSE;
  /* Apart, these two work on a file that someone else made first. */
  if ((first->flags & DFS_CHANGE_IF_MISSING) != 0 && second->kind == DFS_CHANGE_APPEND)
    return FALSE;
  return first->kind == DFS_CHANGE_PUT || first->kind == second->kind;
}

/* @out_change borrows the strings of @first. */
static void
merge (const DfsChange *first, const DfsChange *second, DfsChange *out_change)
{
  static const DfsChangeFlags time_flags = DFS_CHANGE_HAS_MTIME | DFS_CHANGE_MTIME_IS_NOW;
  *out_change = *first;
  out_change->extents = dfs_extents_new ();
  dfs_extents_add_all (out_change->extents, first->extents);
  out_change->flags |= second->flags & DFS_CHANGE_HAS_MODE;
  out_change->mode = second->mode;
  if (second->extents != NULL || (second->flags & DFS_CHANGE_HAS_MTIME) != 0)
    {
      out_change->flags = (out_change->flags & ~time_flags) | (second->flags & time_flags);
      out_change->mtime = second->mtime;
    }
  if (second->extents == NULL)
    return;
  if (second->kind == DFS_CHANGE_PUT)
    out_change->flags &= ~DFS_CHANGE_IF_MISSING;
  out_change->assumed.opened_at = MIN (first->assumed.opened_at, second->assumed.opened_at);
  dfs_extents_truncate (out_change->extents, second->kept);
  dfs_extents_add_all (out_change->extents, second->extents);
  out_change->kept = MIN (first->kept, second->kept);
  out_change->size = second->size;
}

gboolean
dfs_queue_add (DfsQueue *self, DfsPending **inout_pending, GError **error)
{
  DFS_ASSERT_LOCKED (&self->tree->lock);
  if (self->journal == NULL)
    return dfs_tree_fail_gone (self->tree, error);
  /* Only the last change takes in another, so the order holds. */
  DfsPending *pending = *inout_pending;
  DfsPending *last = g_queue_peek_tail (&self->changes);
  gboolean merging =
      last != NULL && last->change.seq > self->taken_seq && can_merge (last, pending);
  pending->change.seq = self->last_seq + 1;
  DfsChange change = pending->change;
  if (merging)
    merge (&last->change, &pending->change, &change);
  g_autoptr (GArray) unused = merging ? change.extents : NULL;

  dfs_journal_set_root (self->journal, self->tree->probe->root);
  dfs_journal_set_change (self->journal, &change);
  if (pending->held_seq != 0)
    dfs_journal_unset_change (self->journal, pending->held_seq);
  if (!dfs_journal_commit (self->journal, FALSE, error))
    return FALSE;

  self->last_added_at = dfs_monotonic_time ();
  *inout_pending = NULL;
  if (!merging)
    {
      pending->made_at = self->last_added_at;
      dfs_queue_push (self, pending);
      return TRUE;
    }
  self->bytes += dfs_change_data_size (&change) - dfs_change_data_size (&last->change);
  unused = last->change.extents;
  last->change = change;
  dfs_pending_free (pending);
  return TRUE;
}

void
dfs_queue_remove (DfsQueue *self, DfsPending *pending)
{
  DFS_ASSERT_LOCKED (&self->tree->lock);
  g_queue_unlink (&self->changes, &pending->in_queue);
  count_change (self, pending, -1);
  g_cond_broadcast (&self->tree->changed);
}

DfsPending *
dfs_queue_first_up_to (DfsQueue *self, guint64 seq)
{
  DfsPending *first = g_queue_peek_head (&self->changes);
  return first != NULL && first->change.seq <= seq ? first : NULL;
}

gboolean
dfs_queue_holds (DfsQueue *self, guint64 seq)
{
  return dfs_queue_first_up_to (self, seq) != NULL;
}

gboolean
dfs_queue_is_full (DfsQueue *self)
{
  return self->bytes >= MAX_QUEUED_BYTES || self->changes.length >= MAX_QUEUED_CHANGES;
}

gboolean
dfs_queue_moves_dir (DfsQueue *self, guint64 after, guint64 last)
{
  for (GList *link = self->moves.head; link != NULL; link = link->next)
    {
      const DfsChange *change = &((DfsPending *) link->data)->change;
      if (change->seq > after && change->seq <= last && (change->flags & DFS_CHANGE_ON_DIR) != 0)
        return TRUE;
    }
  return FALSE;
}

GHashTable *
dfs_queue_remote_names (DfsQueue *self, DfsNode *dir)
{
  GHashTable *names = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GPtrArray) shown = dfs_dir_names (dir);
  for (guint i = 0; i < shown->len; i++)
    if (!((DfsName *) shown->pdata[i])->node->unborn)
      g_hash_table_add (names, ((DfsName *) shown->pdata[i])->name);
  for (GList *link = self->changes.tail; link != NULL; link = link->prev)
    {
      const DfsPending *pending = link->data;
      const DfsChange *change = &pending->change;
      if (pending->dirs[0] == dir && (change->flags & DFS_CHANGE_WAS_ABSENT) != 0)
        g_hash_table_remove (names, strrchr (change->path, '/') + 1);
      else if (pending->dirs[0] == dir)
        g_hash_table_add (names, strrchr (change->path, '/') + 1);
      if (pending->dirs[1] == dir)
        g_hash_table_add (names, strrchr (change->source, '/') + 1);
    }
  return names;
}

char *
dfs_queue_remote_path (DfsQueue *self, DfsNode *node)
{
  char *path = dfs_node_path (node);
  for (GList *link = self->moves.tail; path != NULL && link != NULL; link = link->prev)
    {
      const DfsPending *pending = link->data;
      const DfsChange *change = &pending->change;
      if (pending->node != node && pending->victim != node
          && (change->flags & DFS_CHANGE_ON_DIR) == 0)
        continue;
      g_autofree char *later = g_steal_pointer (&path);
      if (g_strcmp0 (later, change->keep_as) == 0)
        path = g_strdup (change->path);
      else if (dfs_change_origin (change) != NULL && dfs_path_is_within (later, change->path))
        path = g_strconcat (change->source, later + strlen (change->path), NULL);
      else
        path = g_steal_pointer (&later);
    }
  return path;
}
