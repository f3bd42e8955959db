/* A tree that fits in one request is checked whole. In a larger one, each request must take the
 * stale directories that the reader comes to next, or a walk would cost a request for each. */
#include "cache/fetch/revalidation.h"

#include <limits.h>

#include "cache/tree/order.h"
#include "shell/probe.h"

enum
{
  LARGE_DIR_ENTRIES = 1000, /* from this size on, a directory is counted and not listed again */
  MAX_CHECKED_ENTRIES = 40000,
  MAX_RELISTED_ENTRIES = 8000, /* where find cannot select what changed */
  PATH_BYTES_PER_ENTRY = 512,  /* a longer path counts as several entries, to bound the reply */
};

typedef struct
{
  const DfsSource *source;
  DfsChangeQuery *query;
  GPtrArray *dirs;
  GPtrArray *ancestry; /* the reader's directory, then its ancestors up to the root */
  GHashTable *decided; /* the directories that were added or ruled out */
  gint64 now;
  gsize max_query_bytes;
  gssize budget;  /* entries that may still be added */
  gssize reserve; /* the part of the budget that is kept for later passes */
} Selection;

gint64
dfs_dir_fresh_until (const DfsNode *dir)
{
  if (dir->unborn)
    return DFS_FOREVER;
  return dir->dir->listed && dir->dir->epoch == dir->tree->epoch ? dir->dir->expires_at : 0;
}

static gboolean
is_large (const DfsNode *dir)
{
  return g_hash_table_size (dir->dir->names) >= LARGE_DIR_ENTRIES;
}

DfsGap
dfs_dir_gap_between_batches (DfsNode *dir)
{
  if (is_large (dir) && dfs_dir_is_losing_names (dir))
    return DFS_GAP_NEEDED;
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (g_hash_table_iter_next (&iter, NULL, &name))
    if (dfs_layers_only_append (((DfsName *) name)->node))
      return DFS_GAP_PREFERRED;
  return DFS_GAP_NONE;
}

static gboolean
query_has_room (const Selection *self, guint paths)
{
  return dfs_change_query_get_size (self->query) + (gsize) paths * PATH_MAX < self->max_query_bytes;
}

static gboolean
has_room (const Selection *self)
{
  return self->budget > self->reserve && query_has_room (self, 1);
}

static gssize
count_entries (const DfsNode *dir)
{
  return (gssize) g_hash_table_size (dir->dir->names) + 1;
}

static void
add_dir (Selection *self, DfsNode *dir)
{
  g_autofree char *path = dir->unborn ? NULL : dfs_queue_remote_path (self->source->queue, dir);
  if (path == NULL || strlen (path) >= PATH_MAX)
    return;
  self->budget -= count_entries (dir) * (gssize) (1 + strlen (path) / PATH_BYTES_PER_ENTRY);
  g_ptr_array_add (self->dirs, dfs_node_ref (dir));
  dfs_change_query_take_dir (self->query, g_steal_pointer (&path), is_large (dir));
}

/* A parent is checked before its children, so that a replaced directory is noticed. */
static void
add_with_ancestors (Selection *self, DfsNode *dir)
{
  if (g_hash_table_contains (self->decided, dir))
    return;
  add_with_ancestors (self, dfs_node_parent (dir));
  if (!has_room (self))
    return;
  g_hash_table_add (self->decided, dir);
  add_dir (self, dir);
}

/* Every request checks the reader's directory and its ancestors, so their entries do not count
 * against the budget. If they exceed it, the budget rises to their number. Otherwise most of a
 * walk's work would go into checking them again. */
static void
add_ancestry (Selection *self)
{
  gssize limit = self->budget;
  gssize entries = 0;
  for (guint i = self->ancestry->len; i-- > 0;)
    {
      DfsNode *dir = self->ancestry->pdata[i];
      g_hash_table_add (self->decided, dir);
      if (i > 0 && !(dir->dir->listed && self->budget + entries > 0 && query_has_room (self, 2)))
        continue;
      add_dir (self, dir);
      entries += count_entries (dir);
    }
  self->budget = MAX (limit, MIN (entries, MAX_CHECKED_ENTRIES));
}

static gboolean
is_stale (const Selection *self, const DfsNode *dir)
{
  return dfs_dir_fresh_until (dir) <= self->now;
}

/* Returns: (transfer container): the DfsNames of the subdirectories that can be checked, and that
 * of @always, which may be %NULL */
static GPtrArray *
get_subdirs (const Selection *self, DfsNode *dir, const DfsNode *always)
{
  gboolean committing = dfs_writeback_is_committing (self->source->writeback);
  GPtrArray *subdirs = g_ptr_array_new ();
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (g_hash_table_iter_next (&iter, NULL, &name))
    {
      DfsNode *node = ((DfsName *) name)->node;
      if (node == always
          || (node->dir != NULL && node->dir->listed
              && !(committing && dfs_dir_gap_between_batches (node) != DFS_GAP_NONE)))
        g_ptr_array_add (subdirs, name);
    }
  return subdirs;
}

/* Adds the stale directories below @dir in the order of a walk, starting after its child @after. */
static void
add_depth_first (Selection *self, DfsNode *dir, const DfsNode *after, GCompareFunc order)
{
  g_autoptr (GPtrArray) subdirs = get_subdirs (self, dir, after);
  g_ptr_array_sort (subdirs, order);
  for (guint i = 0; i < subdirs->len && has_room (self); i++)
    {
      DfsNode *node = ((DfsName *) subdirs->pdata[i])->node;
      if (after != NULL)
        {
          after = node == after ? NULL : after;
          continue;
        }
      if (is_stale (self, node))
        add_with_ancestors (self, node);
      add_depth_first (self, node, NULL, order);
    }
}

static const DfsNode *
child_toward_reader (const Selection *self, guint index)
{
  return index > 0 ? self->ancestry->pdata[index - 1] : NULL;
}

static void
add_rest_of_walk (Selection *self, GCompareFunc order)
{
  for (guint i = 0; i < self->ancestry->len && has_room (self); i++)
    add_depth_first (self, self->ancestry->pdata[i], child_toward_reader (self, i), order);
}

/* Breadth first below the reader's directory, then below its parent, and so on. */
static void
add_nearest (Selection *self, gboolean only_stale)
{
  for (guint up = 0; up < self->ancestry->len && has_room (self); up++)
    {
      g_autoptr (GPtrArray) queue = g_ptr_array_new ();
      g_ptr_array_add (queue, self->ancestry->pdata[up]);
      for (guint next = 0; next < queue->len && has_room (self); next++)
        {
          g_autoptr (GPtrArray) subdirs = get_subdirs (self, queue->pdata[next], NULL);
          for (guint i = 0; i < subdirs->len && has_room (self); i++)
            {
              DfsNode *node = ((DfsName *) subdirs->pdata[i])->node;
              if (node == child_toward_reader (self, up))
                continue;
              if (!only_stale || is_stale (self, node))
                add_with_ancestors (self, node);
              g_ptr_array_add (queue, node);
            }
        }
    }
}

/* Lets the passes so far use this part of the whole @budget and of the whole @query_bytes. */
static void
allow_eighths (Selection *self, gssize eighths, gssize budget, gsize query_bytes)
{
  self->reserve = budget * (8 - eighths) / 8;
  self->max_query_bytes = query_bytes * eighths / 8;
}

DfsChangeQuery *
dfs_revalidation_choose (const DfsSource *source, const DfsProbe *probe, DfsNode *dir,
                         gboolean in_readdir_walk, GPtrArray *dirs)
{
  g_autoptr (GPtrArray) ancestry = g_ptr_array_new ();
  g_autoptr (GHashTable) decided = g_hash_table_new (NULL, NULL);
  for (DfsNode *node = dir; node != NULL; node = dfs_node_parent (node))
    g_ptr_array_add (ancestry, node);
  Selection self = {
    .source = source,
    .query = dfs_change_query_new (),
    .dirs = dirs,
    .ancestry = ancestry,
    .decided = decided,
    .now = dfs_monotonic_time (),
    .max_query_bytes = dfs_records_path_room (source->remote),
    .budget =
        (probe->tools & DFS_TOOL_FIND_PRINTF) != 0 ? MAX_CHECKED_ENTRIES : MAX_RELISTED_ENTRIES,
  };
  add_ancestry (&self);

  /* find and rm go in readdir's order, git and rsync by name, and others stay near where they are.
   * Each kind gets a share, as a walk that has paused is no longer recognized. */
  gssize budget = self.budget;
  gsize query_bytes = self.max_query_bytes;
  allow_eighths (&self, in_readdir_walk ? 6 : 3, budget, query_bytes);
  add_rest_of_walk (&self, dfs_name_compare_numbers);
  allow_eighths (&self, in_readdir_walk ? 8 : 6, budget, query_bytes);
  add_rest_of_walk (&self, dfs_name_compare_texts);
  allow_eighths (&self, 8, budget, query_bytes);
  add_nearest (&self, TRUE);

  /* Fresh directories fill what is left, so that they go stale together with the others. */
  add_nearest (&self, FALSE);
  return self.query;
}
