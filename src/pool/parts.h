/* What a pool is made of, for the files of this folder that work across its parts. */
#pragma once

#include "pool/needs.h"
#include "pool/operations/expiry.h"
#include "pool/roster/leftovers.h"

struct DfsPoolParts
{
  const DfsPoolContext *context;
  DfsRoster *roster;
  DfsSnapshots *snapshots;
  DfsExpiry *expiry;
  DfsLeftovers *leftovers;
  DfsNeeds *needs;
};

const DfsPoolParts *dfs_pool_get_parts (DfsPool *self);
/* The sum over its sandboxes and its leftover journals. */
DfsCacheStatus dfs_pool_get_cache_status (DfsPool *self);

/* Applies a candidate's quota and starts its timers. */
gboolean dfs_pool_activate (DfsPool *self, GError **error);
/* For a reload. From the first call to the second, looking up, listing and creating sandboxes wait.
 * Then they go to @successor, if there is one. */
void dfs_pool_begin_handover (DfsPool *self);
void dfs_pool_end_handover (DfsPool *self, DfsPool *successor);
/* Replaces @inout_pool with the pool that serves its name now, which it keeps alive. */
gboolean dfs_pool_follow_handovers (DfsPool **inout_pool, GCancellable *cancellable,
                                    GError **error);
