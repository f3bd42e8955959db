/* Tells the kernel to drop the file data that it caches. */
#include "base/thread.h"
#include "cache/tree/tree.h"

/* Takes a reference, and one count of `invalidating`. */
static void
run_hook (gpointer data)
{
  g_autoptr (DfsNode) node = data;
  DfsTree *tree = node->tree;
  tree->options.kernel->drop_data (node, tree->options.kernel_data);
  DFS_LOCK (&tree->lock);
  tree->invalidating--;
  g_cond_broadcast (&tree->changed);
}

static gboolean
can_invalidate (DfsTree *self)
{
  return !self->closed && self->options.kernel != NULL;
}

static void
run_hook_for_outdated (gpointer data)
{
  g_autoptr (DfsNode) node = dfs_node_ref (data);
  run_hook (data);
  DFS_LOCK (&node->tree->lock);
  node->stale_pages--;
  g_cond_broadcast (&node->tree->changed);
}

/* The kernel may be waiting for the caller with a page locked, so this takes another thread. */
static gboolean
start_hook (DfsNode *self, void (*hook) (gpointer data))
{
  self->kernel_is_stale = TRUE;
  if (self->opens == 0 || !can_invalidate (self->tree))
    return FALSE;
  g_autoptr (GError) error = NULL;
  if (!dfs_run_in_thread (hook, dfs_node_ref (self), &error))
    {
      dfs_node_unref (self);
      dfs_tree_report (self->tree, error);
      return FALSE;
    }
  self->tree->invalidating++;
  self->tree->notices++;
  return TRUE;
}

void
dfs_node_invalidate (DfsNode *self)
{
  start_hook (self, run_hook);
}

void
dfs_node_invalidate_outdated (DfsNode *self)
{
  self->stale_pages += start_hook (self, run_hook_for_outdated);
}

void
dfs_node_note_size_sent (DfsNode *self, guint notices)
{
  if (notices == self->tree->notices && self->stale_pages == 0)
    self->kernel_size_is_stale = self->reads_unsafe = FALSE;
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
