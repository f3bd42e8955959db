/* A file's content is the sandbox's chunks with the pending writes laid over them, oldest first. */
#pragma once

#include "cache/writeback/pending.h"

/* Returns %NULL with no error if chunk @out_missing must be fetched first. */
GBytes *dfs_layers_read (DfsNode *node, guint64 offset, gsize size, guint64 *out_missing,
                         GError **error);
/* Brings the chunks up to date with a write that has landed. */
void dfs_layers_absorb (DfsNode *node, const DfsPending *layer);

/* FALSE if the queued writes only change the size. */
gboolean dfs_layers_hold_data (DfsNode *node);
/* Whether it is busy with nothing but appends, which suit any version of the file. */
gboolean dfs_layers_only_append (DfsNode *node);
/* Moves those appends, which must be queued, to the end of a base of that size. */
void dfs_layers_rebase (DfsNode *node, guint64 base_size);
