/* Keeps the command in agreement with the mount that uses its state directory. With no such mount,
 * these do nothing. They give up on a mount that does not answer for 10 s. */
#pragma once

#include "ctl/verbs.h"

/* Waits for the mount's pending changes to @sandbox, and fails if they cannot land. Call it before
 * an operation and not within one, since the mount may need the sandbox's locks. */
gboolean dfs_mount_link_sync (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);

/* Returns once the mount's next call will see the id, state and expiry that @sandbox has here, and
 * what @effects names. Call it after a failure or Ctrl-C too. It prints its own failure.
 * @sandbox: (nullable) */
void dfs_mount_link_refresh (DfsPool *pool, DfsSandbox *sandbox, DfsVerbEffects effects);
/* Likewise for a snapshot that was made or deleted. @snapshot: see dfs_pool_describe_snapshot() */
void dfs_mount_link_refresh_snapshot (DfsPool *pool, json_object *snapshot, gboolean deleted);

/* Unlike the others, this fails if no mount uses @state_dir.
 * Returns: (transfer full): the reply of a mount that has taken up its new configuration */
json_object *dfs_mount_link_reload (const char *state_dir, GError **error);
