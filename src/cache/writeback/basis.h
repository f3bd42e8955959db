/* Guesses which file in the sandbox holds most of a large write already. A wrong guess costs a
 * request, and nothing else. */
#pragma once

#include "cache/writeback/queue.h"

/* The caller frees the path, which is %NULL if there is no such file. */
DfsBasis dfs_basis_find (DfsQueue *queue, DfsPending *pending);
