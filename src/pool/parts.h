/* What a pool is made of, for the files of this folder that work across its parts. */
#pragma once

#include "pool/expiry.h"
#include "pool/leftovers.h"
#include "pool/needs.h"

typedef struct
{
  const DfsPoolContext *context;
  DfsTtls *ttls;
  DfsRoster *roster;
  DfsSnapshots *snapshots;
  DfsExpiry *expiry;
  DfsLeftovers *leftovers;
  DfsNeeds *needs;
} DfsPoolParts;

const DfsPoolParts *dfs_pool_get_parts (DfsPool *self);
/* The sum over its sandboxes and its leftover journals. */
DfsCacheStatus dfs_pool_get_cache_status (DfsPool *self);

/* For a reload. From the first call to the second, looking up, listing and creating sandboxes wait.
 * Then they go to @successor, if there is one. */
void dfs_pool_begin_handover (DfsPool *self);
void dfs_pool_end_handover (DfsPool *self, DfsPool *successor);
