#include "cache/writeback/pending.h"

DfsPending *
dfs_pending_new (DfsChangeKind kind, DfsNode *node, char *path)
{
  DfsPending *self = g_new0 (DfsPending, 1);
  self->change.kind = kind;
  self->change.path = path;
  self->made_at = g_get_monotonic_time ();
  if (node != NULL)
    {
      self->node = dfs_node_ref (node);
      self->change.flags = node->dir != NULL ? DFS_CHANGE_ON_DIR : 0;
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
  g_clear_error (&self->rejection);
  g_free (self);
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
