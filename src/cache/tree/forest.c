#include "cache/tree/forest.h"

#include "base/footprint.h"

enum
{
  PRUNE_FROM_NODES = 400000,
  MANY_NODES = 50000,
};

static GMutex lock; /* no other is taken under it */
static GList *trees;

void
dfs_forest_add (DfsTree *tree)
{
  DFS_LOCK (&lock);
  trees = g_list_prepend (trees, tree);
}

void
dfs_forest_remove (DfsTree *tree)
{
  DFS_LOCK (&lock);
  trees = g_list_remove (trees, tree);
}

void
dfs_forest_collect_mapped_pages (void)
{
  g_autoptr (GPtrArray) all = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_tree_unref);
  g_mutex_lock (&lock);
  for (GList *link = trees; link != NULL; link = link->next)
    g_ptr_array_add (all, dfs_tree_ref (link->data));
  g_mutex_unlock (&lock);
  for (guint i = 0; i < all->len; i++)
    dfs_tree_invalidate_open (all->pdata[i], TRUE);
}

/* Returns: (nullable) (transfer full) (element-type DfsTree) */
static GList *
ref_trees_if_crowded (void)
{
  DFS_LOCK (&lock);
  guint64 nodes = 0;
  for (GList *link = trees; link != NULL; link = link->next)
    nodes += ((DfsTree *) link->data)->node_count;
  GList *all = NULL;
  for (GList *link = trees; link != NULL && nodes > PRUNE_FROM_NODES; link = link->next)
    all = g_list_prepend (all, dfs_tree_ref (link->data));
  return all;
}

void
dfs_forest_prune (DfsTree *locked)
{
  GList *all = ref_trees_if_crowded ();
  if (all == NULL)
    return;
  g_mutex_unlock (&locked->lock);
  gint64 pruned = 0;
  for (GList *link = all; link != NULL; link = link->next)
    {
      DfsTree *tree = link->data;
      DFS_LOCK (&tree->lock);
      pruned += (gint64) tree->node_count;
      if (!tree->closed)
        dfs_dir_prune (tree->root);
      pruned -= (gint64) tree->node_count;
    }
  if (pruned >= MANY_NODES)
    dfs_return_free_memory ();
  g_list_free_full (all, (GDestroyNotify) dfs_tree_unref);
  g_mutex_lock (&locked->lock);
}
