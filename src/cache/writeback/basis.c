#include "cache/writeback/basis.h"

enum
{
  MIN_DATA_BYTES = 1024 * 1024, /* less is sent as quickly as it is compared */
  MIN_BASIS_BYTES = MIN_DATA_BYTES / 2,
};

/* Whether the sandbox's version of @node has bytes where the write starts. */
static gboolean
can_serve (const DfsNode *node, guint64 offset)
{
  return S_ISREG (node->mode) && !node->unborn && node->base.size >= offset + MIN_BASIS_BYTES;
}

static const DfsPending *
find_replacement (DfsQueue *queue, const DfsPending *pending)
{
  for (GList *link = queue->moves.head; link != NULL; link = link->next)
    {
      const DfsPending *move = link->data;
      if (move->node == pending->node && move->victim != NULL
          && move->change.seq > pending->change.seq)
        return move;
    }
  return NULL;
}

static gboolean
looks_temporary (const char *name)
{
  return name[0] == '.' || strstr (name, "tmp") != NULL || strstr (name, "temp") != NULL;
}

/* A large file is on its way before the rename says what it replaces. rsync writes .NAME.RANDOM, an
 * editor moves NAME to NAME~, and `sed -i` has the old file open. Returns 0 for no kinship. */
static int
rate_sibling (const char *name, const DfsName *sibling)
{
  if (strstr (name, sibling->name) != NULL || strstr (sibling->name, name) != NULL)
    return 2 + (int) MIN (strlen (name), strlen (sibling->name));
  return sibling->node->opens > 0 ? 2 : looks_temporary (name);
}

static guint64
size_gap (const DfsNode *node, const DfsNode *basis)
{
  return MAX (node->size, basis->base.size) - MIN (node->size, basis->base.size);
}

static DfsNode *
find_sibling (DfsNode *node, guint64 offset)
{
  const DfsName *own = node->names->data;
  g_autoptr (GPtrArray) names = dfs_dir_names (own->dir);
  DfsNode *best = NULL;
  int best_rating = 0;
  for (guint i = 0; i < names->len; i++)
    {
      const DfsName *name = names->pdata[i];
      DfsNode *other = name->node;
      int rating = other != node && other->writers == 0 && can_serve (other, offset)
                       ? rate_sibling (own->name, name)
                       : 0;
      if (rating > best_rating
          || (best != NULL && rating == best_rating
              && size_gap (node, other) < size_gap (node, best)))
        {
          best = other;
          best_rating = rating;
        }
    }
  return best;
}

DfsBasis
dfs_basis_find (DfsQueue *queue, DfsPending *pending)
{
  const DfsChange *change = &pending->change;
  DfsNode *node = pending->node;
  if (node == NULL || change->kind == DFS_CHANGE_APPEND
      || dfs_change_data_size (change) < MIN_DATA_BYTES
      || (queue->tree->probe->tools & DFS_TOOL_BLOCK_SUMS) == 0)
    return (DfsBasis){ 0 };

  guint64 offset = g_array_index (change->extents, DfsExtent, 0).offset;
  if (can_serve (node, offset))
    return (DfsBasis){ g_strdup (change->path), node->base.size };
  const DfsPending *rename = find_replacement (queue, pending);
  if (rename != NULL && can_serve (rename->victim, offset))
    return (DfsBasis){ g_strdup (rename->change.path), rename->victim->base.size };
  DfsNode *sibling = node->names != NULL ? find_sibling (node, offset) : NULL;
  return sibling != NULL ? (DfsBasis){ dfs_queue_remote_path (queue, sibling), sibling->base.size }
                         : (DfsBasis){ 0 };
}
