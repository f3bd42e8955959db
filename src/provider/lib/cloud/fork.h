/* A fork at a service that has none to suit us: a new sandbox from a snapshot of the old one. */
#pragma once

#include "provider/provider.h"

/* Creates a sandbox from @origin, a snapshot that was taken for this alone. Tries to delete @origin
 * once the sandbox answers or has failed. The adapter must see to it that one which stays goes
 * later. */
DfsSandboxInfo *dfs_fork_from_snapshot (DfsProvider *provider, const DfsSnapshotInfo *origin,
                                        const DfsCreateRequest *request, GCancellable *cancellable,
                                        GError **error);
