/* A sandbox's tunnel as its pool sees it. Others use pool/network.h. */
#pragma once

#include "network/keeper.h"
#include "pool/network.h"

/* Returns: (transfer none) */
DfsKeeper *dfs_sandbox_use_keeper (DfsSandbox *self);

/* Whether a mount should serve the tunnel of @record's sandbox. */
gboolean dfs_record_has_tunnel (DfsSandboxRecord *record);
/* For a mount, and never waits: another process may have changed the record. */
void dfs_sandbox_wake_network (DfsSandbox *self, gboolean may_have_jobs);

/* Before a user's @job: has the relay listen, and adds the variables. If @out_held is set
 * afterwards, even by a failure, call dfs_keeper_release() when the job has run. */
gboolean dfs_sandbox_begin_network (DfsSandbox *self, DfsJob *job, DfsKeeper **out_held,
                                    GCancellable *cancellable, GError **error);
