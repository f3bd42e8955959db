/* The open trees of this process, whose nodes share its memory. */
#pragma once

#include "cache/tree/tree.h"

/* Keep a reference from one to the other. These need no lock. */
void dfs_forest_add (DfsTree *tree);
void dfs_forest_remove (DfsTree *tree);

/* Has the kernel hand over the changed pages of every shared mapping. Call it with no lock held. */
void dfs_forest_collect_mapped_pages (void);

/* If the trees have too many nodes between them, drops all that nothing uses. It releases the lock
 * of @locked meanwhile. */
void dfs_forest_prune (DfsTree *locked);
