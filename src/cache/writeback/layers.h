/* A file's content is the sandbox's chunks with the pending writes laid over them, oldest first. */
#pragma once

#include "cache/writeback/pending.h"

/* Returns %NULL with no error if chunk @out_missing must be fetched first. */
GBytes *dfs_layers_read (DfsNode *node, guint64 offset, gsize size, guint64 *out_missing,
                         GError **error);
/* Brings the chunks up to date with a write that has landed. */
void dfs_layers_absorb (DfsNode *node, const DfsChange *change);
