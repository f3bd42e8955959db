/* Tells the kernel to drop the file data that it caches. */
#include "base/thread.h"
#include "cache/tree/tree.h"

/* Takes a reference, and one count of `invalidating`. */
static void
run_hook (gpointer data)
{
  g_autoptr (DfsNode) node = data;
  DfsTree *tree = node->tree;
  tree->options.invalidate (node, tree->options.invalidate_data);
  DFS_LOCK (&tree->lock);
  tree->invalidating--;
  g_cond_broadcast (&tree->changed);
}

static gboolean
can_invalidate (DfsTree *self)
{
  return !self->closed && self->options.invalidate != NULL;
}

/* The kernel may be waiting for the caller with a page locked, so this takes another thread. */
void
dfs_node_invalidate (DfsNode *self)
{
  self->kernel_is_stale = TRUE;
  if (self->opens == 0 || !can_invalidate (self->tree))
    return;
  g_autoptr (GError) error = NULL;
  if (dfs_spawn (run_hook, dfs_node_ref (self), &error))
    self->tree->invalidating++;
  else
    {
      dfs_node_unref (self);
      dfs_tree_report (self->tree, error);
    }
}

void
dfs_tree_invalidate_open (DfsTree *self, gboolean only_mappable)
{
  g_autoptr (GPtrArray) nodes = g_ptr_array_new ();
  g_mutex_lock (&self->lock);
  GHashTableIter iter;
  gpointer node;
  g_hash_table_iter_init (&iter, self->open);
  while (can_invalidate (self) && g_hash_table_iter_next (&iter, &node, NULL))
    if (!only_mappable || ((DfsNode *) node)->mappable > 0)
      g_ptr_array_add (nodes, dfs_node_ref (node));
  self->invalidating += nodes->len;
  g_mutex_unlock (&self->lock);
  for (guint i = 0; i < nodes->len; i++)
    run_hook (nodes->pdata[i]);
}
