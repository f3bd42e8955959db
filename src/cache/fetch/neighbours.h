/* Guesses which small files will be read next. */
#pragma once

#include "cache/tree/tree.h"

/* Returns: (transfer container): small files that a reader of @node is likely to want next */
GPtrArray *dfs_find_neighbours (DfsNode *node, gboolean far, gsize budget);
