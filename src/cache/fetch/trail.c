#include "cache/fetch/trail.h"

#include <unistd.h>

#include "cache/fetch/fill.h"
#include "cache/tree/order.h"

enum
{
  MAX_VISITED = 200000,
};

enum
{
  FILES = 1 << 0,
  DIRS = 1 << 1,
};

struct DfsTrail
{
  GPtrArray *stack; /* of referenced nodes; the last comes next */
  DfsNode *top; /* referenced; the root of what was pushed so far, or NULL to climb no further */
  DfsReaderHabits reader;
  guint visited;
};

/* Prefetch neither enters nor leaves a hidden directory: a program that reads .git seldom reads the
 * work tree too, and the other way round. */
static gboolean
is_hidden (const DfsNode *node)
{
  return node->names != NULL && ((DfsName *) node->names->data)->name[0] == '.';
}

/* Pushes the entries of @kinds so that they are visited from @first on, and wrap around. */
static void
push_kinds (DfsTrail *self, GPtrArray *names, guint first, const DfsNode *except, guint kinds)
{
  for (guint i = names->len; i-- > 0;)
    {
      DfsNode *node = ((DfsName *) names->pdata[(first + i) % names->len])->node;
      if (node != except
          && (S_ISREG (node->mode) ? (kinds & FILES) != 0
                                   : (kinds & DIRS) != 0 && node->dir != NULL && !is_hidden (node)))
        g_ptr_array_add (self->stack, dfs_node_ref (node));
    }
}

/* cp, tar and grep enter each directory as they come to it. rsync, which sorts by name, takes the
 * files first. The visits start with the entry that follows @after, which may be %NULL. */
static void
push_entries (DfsTrail *self, DfsNode *dir, const DfsNode *after)
{
  g_autoptr (GPtrArray) names =
      (self->reader.by_name ? dfs_dir_names : dfs_dir_names_in_order) (dir);
  if (self->reader.by_name)
    g_ptr_array_sort (names, dfs_name_compare_texts);
  guint first = 0;
  for (guint i = 0; i < names->len; i++)
    if (((DfsName *) names->pdata[i])->node == after)
      first = i;
  gboolean mixed = self->reader.whole_tree && !self->reader.by_name;
  if (self->reader.whole_tree && !mixed)
    push_kinds (self, names, first, after, DIRS);
  push_kinds (self, names, first, after, mixed ? FILES | DIRS : FILES);
}

static gboolean
climb (DfsTrail *self)
{
  g_autoptr (DfsNode) done = g_steal_pointer (&self->top);
  DfsNode *dir = done != NULL ? dfs_node_parent (done) : NULL;
  if (dir == NULL)
    return FALSE;
  push_entries (self, dir, done);
  self->top = self->reader.whole_tree && !is_hidden (dir) ? dfs_node_ref (dir) : NULL;
  return TRUE;
}

DfsTrail *
dfs_trail_new (DfsNode *origin, DfsReaderHabits reader)
{
  DfsTrail *self = g_new0 (DfsTrail, 1);
  self->stack = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_node_unref);
  self->top = dfs_node_ref (origin);
  self->reader = reader;
  return self;
}

void
dfs_trail_free (DfsTrail *self)
{
  g_ptr_array_unref (self->stack);
  g_clear_pointer (&self->top, dfs_node_unref);
  g_free (self);
}

static gboolean
is_wanted (const DfsTrail *self, DfsNode *node)
{
  return node->names != NULL && node->size > 0 && !dfs_node_is_busy (node)
         && (node->was_read || !self->reader.reads_again) && dfs_node_permits (node, R_OK, NULL)
         && node->downloads == 0 && !dfs_node_is_pinned (node);
}

/* An evicted file is fetched again, unless the reader has already read it in this pass. */
static gboolean
make_fetchable (const DfsTrail *self, DfsNode *node)
{
  if (node->pass != self->reader.pass)
    dfs_fill_forget_if_evicted (node);
  return !node->was_fetched && !node->guess_failed;
}

void
dfs_trail_advance (DfsTrail *self)
{
  g_autoptr (DfsNode) passed = g_ptr_array_steal_index (self->stack, self->stack->len - 1);
  if (passed->dir != NULL)
    push_entries (self, passed, NULL);
  self->visited++;
}

DfsNode *
dfs_trail_peek (DfsTrail *self, guint64 max_size)
{
  while (self->visited < MAX_VISITED)
    {
      while (self->stack->len == 0)
        if (!climb (self))
          return NULL;
      DfsNode *next = self->stack->pdata[self->stack->len - 1];
      if (next->dir == NULL && next->size <= max_size && is_wanted (self, next)
          && make_fetchable (self, next))
        {
          self->visited = 0;
          return next;
        }
      if (next->dir != NULL && !next->dir->listed && next->names != NULL)
        return next;
      dfs_trail_advance (self);
    }
  return NULL;
}
