#include "cache/tree/leases.h"

#include "base/thread.h"

/* The kernel's time starts when it takes our reply. */
#define SLACK DFS_MILLISECONDS (500)

typedef struct
{
  DfsNode *dir; /* both are referenced */
  DfsNode *node;
  char *text;
} Name;

void
dfs_tree_bar_leases (DfsTree *self, gboolean bar)
{
  self->leases.bars += bar ? 1 : -1;
}

/* A change goes through the name that was last looked up, so each lookup of a file with several
 * must reach us. What a symlink shows depends on where it is. */
static gboolean
can_be_leased (DfsNode *node)
{
  if (node->names == NULL || node->names->next != NULL || S_ISLNK (node->mode)
      || node->kernel_size_is_stale)
    return FALSE;
  return node->dir != NULL || (!dfs_node_is_busy (node) && node->writers == 0);
}

gint64
dfs_node_grant_lease (DfsNode *self, gint64 until)
{
  DfsTree *tree = self->tree;
  gint64 now = dfs_monotonic_time ();
  if (tree->options.kernel == NULL || tree->leases.bars > 0 || until <= now
      || !can_be_leased (self))
    return 0;
  if (self->leased_until == 0)
    g_hash_table_add (tree->leases.nodes, self);
  self->leased_until = MAX (self->leased_until, until + SLACK);
  return until - now;
}

static gboolean
is_leased (const DfsNode *node)
{
  return node->leased_until != 0 && node->leased_until > dfs_monotonic_time ();
}

void
dfs_node_drop_leased_attrs (DfsNode *self)
{
  if (!is_leased (self))
    return;
  self->tree->notices++;
  self->tree->options.kernel->drop_attrs (self, self->tree->options.kernel_data);
}

void
dfs_node_forget_lease (DfsNode *self)
{
  if (self->leased_until != 0)
    g_hash_table_remove (self->tree->leases.nodes, self);
  self->leased_until = 0;
}

/* The caller keeps the tree alive. */
static void
expire_names (DfsTree *tree, gboolean tell_kernel)
{
  for (Name *name; (name = g_queue_pop_head (&tree->leases.ended)) != NULL; g_free (name))
    {
      if (tell_kernel && !tree->closed)
        {
          tree->invalidating++;
          g_mutex_unlock (&tree->lock);
          tree->options.kernel->expire_name (name->dir, name->text, tree->options.kernel_data);
          g_mutex_lock (&tree->lock);
          tree->invalidating--;
        }
      name->node->expiring--;
      tree->leases.unexpired--;
      dfs_node_unref (name->dir);
      dfs_node_unref (name->node);
      g_free (name->text);
    }
  g_cond_broadcast (&tree->changed);
}

static void
run_thread (gpointer data)
{
  DfsTree *tree = data;
  g_mutex_lock (&tree->lock);
  expire_names (tree, TRUE);
  tree->leases.thread_runs = FALSE;
  g_mutex_unlock (&tree->lock);
  dfs_tree_unref (tree);
}

/* With no thread, the names stay until their leases run out. */
static void
start_thread (DfsTree *tree)
{
  if (tree->leases.thread_runs || tree->leases.ended.length == 0)
    return;
  g_autoptr (GError) error = NULL;
  tree->leases.thread_runs = dfs_run_in_thread (run_thread, dfs_tree_ref (tree), &error);
  if (tree->leases.thread_runs)
    return;
  dfs_tree_report (tree, error);
  expire_names (tree, FALSE);
  dfs_tree_unref (tree);
}

static void
queue_names (DfsNode *node)
{
  DfsLeases *leases = &node->tree->leases;
  gboolean expires = is_leased (node) && !node->tree->closed;
  dfs_node_drop_leased_attrs (node);
  for (GSList *link = node->names; expires && link != NULL; link = link->next)
    {
      const DfsName *name = link->data;
      Name ended = { dfs_node_ref (name->dir), dfs_node_ref (node), g_strdup (name->name) };
      g_queue_push_tail (&leases->ended, g_memdup2 (&ended, sizeof ended));
      node->expiring++;
      leases->unexpired++;
    }
}

static void
end_lease (DfsNode *node)
{
  queue_names (node);
  dfs_node_forget_lease (node);
}

void
dfs_node_expire_names (DfsNode *self)
{
  queue_names (self);
  start_thread (self->tree);
}

void
dfs_node_end_lease (DfsNode *self)
{
  end_lease (self);
  start_thread (self->tree);
}

void
dfs_dir_end_leases (DfsNode *dir)
{
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (g_hash_table_iter_next (&iter, NULL, &name))
    dfs_node_end_lease (((DfsName *) name)->node);
}

void
dfs_tree_end_leases (DfsTree *self)
{
  g_autoptr (GList) nodes = g_hash_table_get_keys (self->leases.nodes);
  for (GList *link = nodes; link != NULL; link = link->next)
    end_lease (link->data);
  start_thread (self);
}

void
dfs_tree_await_lease_ends (DfsTree *self)
{
  while (self->leases.unexpired > 0)
    g_cond_wait (&self->changed, &self->lock);
}
