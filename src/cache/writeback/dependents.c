#include "cache/writeback/dependents.h"

#include "cache/writeback/dirty.h"

/* Why the sandbox differs at one path from what later changes expect. */
typedef struct
{
  DfsPending *cause;
  gboolean only_content; /* so a rewrite or a removal mends it */
} Difference;

typedef struct
{
  GHashTable *paths; /* to Difference */
  GHashTable *nodes; /* whose content differs under any name, to the cause */
} Differences;

static DfsPending *
cause_at_or_above (Differences *self, const char *path)
{
  if (path == NULL)
    return NULL;
  const Difference *found =
      g_hash_table_lookup (self->paths, path) ?: dfs_path_lookup_above (self->paths, path);
  return found != NULL ? found->cause : NULL;
}

static void
set_difference (Differences *self, const char *path, Difference difference)
{
  g_hash_table_replace (self->paths, g_strdup (path), g_memdup2 (&difference, sizeof difference));
}

static void
add_differences (Differences *self, const DfsPending *pending, DfsPending *cause)
{
  const DfsChange *change = &pending->change;
  /* A mode or a time that was not set holds nothing up. */
  if (change->kind == DFS_CHANGE_ATTRS)
    return;
  /* A file that someone else made first is not ours to rewrite or remove. */
  gboolean only_content =
      change->extents != NULL && !(pending == cause && dfs_pending_lost_its_name (pending));
  if (!g_hash_table_contains (self->paths, change->path))
    set_difference (self, change->path, (Difference){ cause, only_content });
  if (change->kind == DFS_CHANGE_RENAME)
    set_difference (self, change->source, (Difference){ cause, FALSE });
  if (change->extents != NULL && pending->node != NULL)
    g_hash_table_insert (self->nodes, pending->node, cause);
}

static void
follow_rename (Differences *self, const DfsChange *change)
{
  g_autoptr (GPtrArray) paths = g_ptr_array_new_with_free_func (g_free);
  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, self->paths);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    if (dfs_path_is_within (key, change->source))
      g_ptr_array_add (paths, g_strdup (key));
  for (guint i = 0; i < paths->len; i++)
    {
      const char *path = paths->pdata[i];
      g_autofree char *moved = g_strconcat (change->path, path + strlen (change->source), NULL);
      set_difference (self, moved, *(Difference *) g_hash_table_lookup (self->paths, path));
      g_hash_table_remove (self->paths, path);
    }
}

/* Returns %NULL for a change that can still land, and then takes account of what it will do. */
static DfsPending *
find_cause (Differences *self, const DfsPending *pending)
{
  const DfsChange *change = &pending->change;
  DfsPending *cause = cause_at_or_above (self, dfs_change_origin (change));
  if (cause != NULL)
    return cause;
  gboolean replaces = change->kind == DFS_CHANGE_PUT || change->kind == DFS_CHANGE_UNLINK
                      || change->kind == DFS_CHANGE_RENAME;
  const Difference *here = g_hash_table_lookup (self->paths, change->path);
  if (replaces && here != NULL && here->only_content)
    g_hash_table_remove (self->paths, change->path);
  if (change->kind == DFS_CHANGE_PUT)
    g_hash_table_remove (self->nodes, pending->node);

  cause = cause_at_or_above (self, change->path);
  if (cause == NULL && change->extents != NULL)
    cause = g_hash_table_lookup (self->nodes, pending->node);
  if (cause == NULL && change->kind == DFS_CHANGE_RENAME
      && (change->flags & DFS_CHANGE_ON_DIR) != 0)
    follow_rename (self, change);
  return cause;
}

/* Writes that are not queued yet depend on it too, unless they start the file anew. */
static void
queue_dirty (DfsQueue *queue, const DfsPending *pending)
{
  DfsNode *node = pending->node;
  if (node == NULL || node->dirty == NULL || pending->change.kind == DFS_CHANGE_ATTRS)
    return;
  if (node->dirty->change.kind != DFS_CHANGE_PUT || pending->change.extents == NULL
      || dfs_pending_lost_its_name (pending))
    dfs_dirty_commit (queue, node, NULL);
}

GArray *
dfs_find_dependents (DfsQueue *queue)
{
  g_autoptr (GHashTable) paths = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  g_autoptr (GHashTable) nodes = g_hash_table_new (NULL, NULL);
  Differences differences = { paths, nodes };
  GArray *found = g_array_new (FALSE, FALSE, sizeof (DfsDependent));
  for (GList *link = queue->changes.head; link != NULL; link = link->next)
    {
      DfsPending *pending = link->data;
      queue->taken_seq = MAX (queue->taken_seq, pending->change.seq);
      DfsDependent dependent = { pending, find_cause (&differences, pending) };
      if (dependent.cause == NULL && dfs_pending_is_rejected (pending))
        dependent.cause = pending;
      if (dependent.cause == NULL)
        continue;
      if (dependent.cause->rejection == NULL)
        dfs_pending_reject (pending, EIO, "outcome unknown, as the sandbox has no record of it");
      g_array_append_val (found, dependent);
      add_differences (&differences, pending, dependent.cause);
      queue_dirty (queue, pending);
    }

  /* Their open files take no more writes. */
  GHashTableIter iter;
  gpointer node;
  gpointer cause;
  g_hash_table_iter_init (&iter, nodes);
  while (g_hash_table_iter_next (&iter, &node, &cause))
    if (((DfsNode *) node)->dirty == NULL)
      ((DfsNode *) node)->refusal = ((DfsPending *) cause)->rejection->code;
  return found;
}
