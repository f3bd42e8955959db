/* Takes changes that cannot land out of the queue, with those that depend on them, and keeps them
 * as files for the user. */
#pragma once

#include "cache/writeback/refusals.h"
#include "cache/writeback/transport.h"

typedef struct DfsSetAside DfsSetAside;

DfsSetAside *dfs_set_aside_new (DfsQueue *queue, DfsRefusals *refusals,
                                DfsBatchTransport *transport, const char *state_dir);
void dfs_set_aside_free (DfsSetAside *self);

/* For the first change, which is rejected. Releases the lock meanwhile. */
gboolean dfs_set_aside_rejected (DfsSetAside *self, GError **error);
