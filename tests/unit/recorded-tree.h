/* Loads what scripts/record-reads wrote. */
#pragma once

#include "cache/tree/tree.h"

typedef struct
{
  DfsTree *tree;    /* locked; no directory of it counts as listed */
  GPtrArray *files; /* of nodes, in the order of the shape, like the next */
  GPtrArray *dirs;
  GStrv words;
} RecordedTree;

typedef struct
{
  DfsNode *node;
  guint64 offset;
  guint64 size;
} RecordedRead;

RecordedTree *recorded_tree_load (const char *name);
void recorded_tree_free (RecordedTree *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (RecordedTree, recorded_tree_free)

/* Returns: (transfer full): the RecordedReads of @program, in its order */
GArray *recorded_tree_get_reads (RecordedTree *self, const char *program);
