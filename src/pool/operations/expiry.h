/* A mount's timer for one pool. It warns before things expire, and deletes a sandbox at the TTL
 * that a user gave it. */
#pragma once

#include "pool/roster/roster.h"
#include "pool/roster/snapshots.h"

typedef struct DfsExpiry DfsExpiry;

DfsExpiry *dfs_expiry_new (DfsRoster *roster, DfsSnapshots *snapshots);
void dfs_expiry_free (DfsExpiry *self);

/* It runs among the pool's tasks, and ends with them. */
gboolean dfs_expiry_start (DfsExpiry *self, GError **error);
/* Makes it look at every sandbox and snapshot again. Thread-safe. */
void dfs_expiry_wake (DfsExpiry *self);
