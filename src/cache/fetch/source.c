#include "cache/fetch/source.h"

enum
{
  STRETCH_FACTOR = 5,
};

gboolean
dfs_source_check (const DfsSource *self, GError **error)
{
  DFS_ASSERT_LOCKED (&self->tree->lock);
  g_autoptr (GError) failure = NULL;
  if (!self->tree->closed && dfs_gate_check_state (self->gate, &failure))
    return TRUE;
  if (self->tree->closed || dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return dfs_tree_fail_gone (self->tree, error);
  return dfs_propagate (error, &failure);
}

gint64
dfs_source_get_timeout (const DfsSource *self)
{
  return self->timeout * (dfs_gate_quota_is_short (self->gate) ? STRETCH_FACTOR : 1);
}

DfsProbe *
dfs_source_begin (const DfsSource *self, DfsNode *subject, gint64 gap_timeout, DfsDeliveryMode mode,
                  GCancellable *cancellable, GError **error)
{
  DfsTree *tree = self->tree;
  g_mutex_unlock (&tree->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe_as (self->remote, mode, cancellable, error);
  g_mutex_lock (&tree->lock);
  if (probe == NULL
      || !dfs_writeback_begin_fetch (self->writeback, subject, gap_timeout, cancellable, error))
    return NULL;
  if (!dfs_source_check (self, error))
    {
      dfs_source_end (self);
      return NULL;
    }
  g_clear_pointer (&tree->probe, dfs_probe_unref);
  tree->probe = dfs_probe_ref (probe);
  return g_steal_pointer (&probe);
}

void
dfs_source_end (const DfsSource *self)
{
  dfs_writeback_end_fetch (self->writeback);
}

gboolean
dfs_source_recover (const DfsSource *self, GError **failure, GCancellable *cancellable,
                    GError **error)
{
  if (g_error_matches (*failure, DFS_ERRNO, EACCES) && self->queue->changes.length > 0)
    return dfs_writeback_wait_for (self->writeback, self->queue->last_seq, cancellable, error);
  if ((*failure)->domain == DFS_ERROR)
    dfs_tree_report (self->tree, *failure);
  return dfs_propagate (error, failure);
}
