#include "cache/fetch/neighbours.h"

#include <unistd.h>

enum
{
  MAX_NEIGHBOUR_BYTES = 256 * 1024,
  FILE_OVERHEAD = 256, /* its records and its path */
  MAX_VISITED = 200000,
};

typedef struct
{
  DfsNode *origin;
  GPtrArray *found;
  gssize budget;
  guint visited;
} Search;

static gboolean
is_wanted (Search *self, DfsNode *node)
{
  /* A file that is read again has changed, and says nothing about those that were never read. */
  return S_ISREG (node->mode) && node != self->origin && node->size > 0
         && node->size <= MAX_NEIGHBOUR_BYTES && !node->was_fetched && !dfs_node_is_busy (node)
         && (node->was_read || !self->origin->was_read) && dfs_node_permits (node, R_OK, NULL)
         && node->downloads == 0 && !dfs_node_is_pinned (node);
}

/* In the order of readdir, which is the order of most readers. */
static void
search_dir (Search *self, DfsNode *dir, gboolean recursive, DfsNode *except)
{
  GHashTableIter iter;
  gpointer value;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (self->budget > 0 && self->visited++ < MAX_VISITED
         && g_hash_table_iter_next (&iter, NULL, &value))
    {
      DfsName *name = value;
      DfsNode *node = name->node;
      if (node->dir != NULL && recursive && node != except && name->name[0] != '.')
        search_dir (self, node, TRUE, NULL);
      else if (node->names->data == name && is_wanted (self, node))
        {
          g_ptr_array_add (self->found, node);
          self->budget -= (gssize) node->size + FILE_OVERHEAD;
        }
    }
}

GPtrArray *
dfs_find_neighbours (DfsNode *node, gboolean far, gsize budget)
{
  Search search = { node, g_ptr_array_new (), (gssize) budget, 0 };
  DfsNode *done = NULL;
  for (DfsNode *dir = node->size <= MAX_NEIGHBOUR_BYTES ? dfs_node_parent (node) : NULL;
       dir != NULL; done = dir, dir = dfs_node_parent (dir))
    {
      search_dir (&search, dir, far, done);
      /* A reader of .git is no reader of the work tree. */
      if (!far || (dir->names != NULL && ((DfsName *) dir->names->data)->name[0] == '.'))
        break;
    }
  return search.found;
}
