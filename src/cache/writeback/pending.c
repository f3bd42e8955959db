#include "cache/writeback/pending.h"

DfsPending *
dfs_pending_new (DfsChangeKind kind, DfsNode *node, char *path)
{
  DfsPending *self = g_new0 (DfsPending, 1);
  self->change.kind = kind;
  self->change.path = path;
  self->made_at = dfs_monotonic_time ();
  self->in_queue.data = self->in_moves.data = self;
  if (node != NULL)
    {
      self->node = dfs_node_ref (node);
      self->change.flags = node->dir != NULL ? DFS_CHANGE_ON_DIR : 0;
      self->change.file = node->ino;
      self->change.mode = node->mode;
      self->change.mtime = node->mtime;
    }
  return self;
}

void
dfs_pending_free (DfsPending *self)
{
  dfs_change_clear (&self->change);
  g_clear_pointer (&self->node, dfs_node_unref);
  g_clear_pointer (&self->victim, dfs_node_unref);
  g_clear_pointer (&self->dirs[0], dfs_node_unref);
  g_clear_pointer (&self->dirs[1], dfs_node_unref);
  g_clear_pointer (&self->own_segment, dfs_segment_unref);
  g_clear_error (&self->rejection);
  g_free (self);
}

static gint64
ctime_bound (const DfsNode *node)
{
  return node->ours_until != 0 ? node->ours_until : node->base.ctime;
}

DfsAssumed
dfs_node_assume (DfsNode *node)
{
  DfsAssumed assumed = { .ino = node->base.ino,
                         .size = node->size,
                         .mode = node->mode,
                         .mtime = node->base.mtime,
                         .ctime = ctime_bound (node),
                         .born_by = MAX (MAX (node->born_by, node->written_at), node->base.ctime),
                         .opened_at = DFS_ANY_TIME };
  /* A listing takes a file that reuses the inode's number for a change of the old one. */
  if (node->opens > 0)
    assumed.born_by = MAX (node->born_by, node->written_at);
  if (node->unborn)
    assumed.born_by = DFS_ANY_TIME;
  if (node->pending > 0)
    {
      assumed.mtime = dfs_node_takes_exact_times (node) ? node->mtime : DFS_ANY_TIME;
      assumed.ctime = DFS_ANY_TIME;
    }
  return assumed;
}

guint64
dfs_dir_assume (DfsNode *dir, const DfsAssumed *file)
{
  if (dir->names == NULL
      || (dir->dir->opens == 0 && (file == NULL || file->opened_at == DFS_ANY_TIME)))
    return 0;
  /* A rename of ours may turn out to be a copy. */
  for (DfsNode *above = dir; above->names != NULL; above = dfs_node_parent (above))
    if (above->pending > 0)
      return 0;
  return dir->base.ino;
}

void
dfs_pending_update_assumed (DfsPending *self)
{
  DfsNode *node = self->change.kind == DFS_CHANGE_RENAME ? self->victim : self->node;
  DfsAssumed *assumed = &self->change.assumed;
  assumed->ino = node->base.ino;
  assumed->mtime = node->base.mtime;
  assumed->ctime = ctime_bound (node);
  if (self->change.kind == DFS_CHANGE_APPEND)
    assumed->size = node->base.size;
  if (node->written_at == 0 && node->base.ino == 0)
    assumed->born_by = DFS_ANY_TIME;
  else if (node->written_at != 0)
    assumed->born_by =
        MAX (assumed->born_by != DFS_ANY_TIME ? assumed->born_by : 0, node->written_at);
}

void
dfs_pending_reject (DfsPending *self, int number, const char *cause)
{
  if (cause == NULL || *cause == '\0')
    cause = number == ESTALE ? "someone else changed it meanwhile" : g_strerror (number);
  g_autofree char *what = dfs_change_describe (&self->change);
  g_clear_error (&self->rejection);
  g_set_error (&self->rejection, DFS_ERRNO, number, "%s failed: %s", what, cause);
}

gboolean
dfs_pending_is_rejected (const DfsPending *self)
{
  return self->rejection != NULL || (self->change.flags & DFS_CHANGE_IN_DOUBT) != 0;
}

gboolean
dfs_pending_lost_its_name (const DfsPending *self)
{
  return g_error_matches (self->rejection, DFS_ERRNO, EEXIST);
}
