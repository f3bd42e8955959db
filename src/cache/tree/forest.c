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
