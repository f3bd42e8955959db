#include "cache/tree/tree.h"

#include <unistd.h>

#include "base/report.h"

static guint
hash_identity (gconstpointer data)
{
  return (guint) ((const DfsAttrs *) data)->ino;
}

static gboolean
same_identity (gconstpointer a, gconstpointer b)
{
  const DfsAttrs *x = a;
  const DfsAttrs *y = b;
  return x->ino == y->ino && x->dev == y->dev;
}

DfsTree *
dfs_tree_new (const DfsTreeOptions *options)
{
  DfsTree *self = g_atomic_rc_box_new0 (DfsTree);
  self->options = *options;
  self->uid = geteuid ();
  self->gid = getegid ();
  self->closing = g_cancellable_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  self->linked = g_hash_table_new (hash_identity, same_identity);
  self->open = g_hash_table_new (NULL, NULL);
  self->watched = g_hash_table_new (NULL, NULL);
  self->leases.nodes = g_hash_table_new (NULL, NULL);
  self->git_dirs = options->trusts_git ? NULL : dfs_git_dirs_new ();
  return self;
}

DfsTree *
dfs_tree_ref (DfsTree *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
tree_clear (gpointer data)
{
  DfsTree *self = data;
  g_clear_pointer (&self->options.owner, self->options.free_owner);
  g_hash_table_unref (self->linked);
  g_hash_table_unref (self->open);
  g_hash_table_unref (self->leases.nodes);
  g_hash_table_unref (self->watched);
  g_clear_pointer (&self->git_dirs, dfs_git_dirs_free);
  g_clear_pointer (&self->probe, dfs_probe_unref);
  g_object_unref (self->closing);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
}

void
dfs_tree_unref (DfsTree *self)
{
  g_atomic_rc_box_release_full (self, tree_clear);
}

gboolean
dfs_tree_fail_gone (DfsTree *self, GError **error)
{
  return dfs_fail_errno (error, ESTALE, "The sandbox %s is gone", self->options.name);
}

/* No deadline of its own: it waits for a request, and the gate ends every one. */
gboolean
dfs_tree_wait (DfsTree *self, GCancellable *cancellable, GError **error)
{
  DFS_ASSERT_LOCKED (&self->lock);
  if (!self->closed
      && !dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
    return FALSE;
  return !self->closed || dfs_tree_fail_gone (self, error);
}

void
dfs_tree_report (DfsTree *self, const GError *error)
{
  if (dfs_error_is (error, DFS_ERROR_PROTOCOL) || dfs_error_is (error, DFS_ERROR_SANDBOX_FAILED)
      || dfs_error_is (error, DFS_ERROR_TIMED_OUT)
      || dfs_error_is (error, DFS_ERROR_INVALID_REQUEST) || error->domain != DFS_ERROR)
    dfs_report (self->options.pool, self->options.name, error);
}
