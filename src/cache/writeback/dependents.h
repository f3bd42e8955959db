/* Which queued changes cannot land without one that is rejected. */
#pragma once

#include "cache/writeback/queue.h"

typedef struct
{
  DfsPending *pending;
  DfsPending *cause; /* the rejected change that it depends on, or itself */
} DfsDependent;

/* Returns: (transfer container): the rejected changes and their dependents, in order. One pass. */
GArray *dfs_find_dependents (DfsQueue *queue);
