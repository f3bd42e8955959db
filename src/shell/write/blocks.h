/* Finds the blocks of a file in the sandbox within data that we have, wherever they have moved. It
 * is rsync's method, with the sums that cksum and md5sum print. */
#pragma once

#include "shell/write/plan.h"

/* Our bytes from @position on equal that file's from @offset on. */
typedef struct
{
  guint64 position;
  guint64 offset;
  guint64 length;
} DfsMatch;

typedef struct DfsBlocks DfsBlocks;

/* Reads the reply of dfs_sum_blocks, and keeps what comes before any fault in it.
 * @offset: of the first block in its file */
DfsBlocks *dfs_blocks_parse (GBytes *reply, guint64 offset, gsize block_size);
void dfs_blocks_free (DfsBlocks *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsBlocks, dfs_blocks_free)

/* Searches the plan's data from @start to @end.
 * Returns: (transfer full) (element-type DfsMatch): in order, and none continues another */
GArray *dfs_blocks_search (DfsBlocks *self, DfsPlan *plan, guint64 start, guint64 end,
                           GError **error);
