/* A sandbox as its pool sees it: a gate, a remote, jobs and a cache. Others use sandbox.h. */
#pragma once

#include "network/keeper.h"
#include "pool/context.h"
#include "pool/sandbox.h"
#include "pool/sandbox/jobs.h"
#include "pool/sandbox/listeners.h"

/* @attachment: %NULL for one of the pool's own */
DfsSandbox *dfs_sandbox_new (const DfsPoolContext *context, const DfsSandboxInfo *info,
                             const DfsAttachment *attachment, DfsGoneFunc gone, gpointer data);
/* Closes its cache and its gate. Of a sandbox that is gone, pending changes are rescued, unless a
 * user deleted it. Returns whether changes stay in its journal for a later pool to send. */
gboolean dfs_sandbox_close (DfsSandbox *self);

const DfsPoolContext *dfs_sandbox_get_context (DfsSandbox *self);
DfsGate *dfs_sandbox_get_gate (DfsSandbox *self);
DfsLifecycle *dfs_sandbox_get_lifecycle (DfsSandbox *self);
DfsJobs *dfs_sandbox_get_jobs (DfsSandbox *self);
DfsListeners *dfs_sandbox_get_listeners (DfsSandbox *self);
DfsKeeper *dfs_sandbox_get_keeper (DfsSandbox *self);
/* Returns %NULL for one of the pool's own. */
const DfsAttachment *dfs_sandbox_get_attachment (DfsSandbox *self);
/* Returns %NULL until the provider has given one. */
char *dfs_sandbox_dup_id (DfsSandbox *self);

/* Gives it a record if it has none and @may_write. Never once it has had one: that record went
 * with the sandbox. */
void dfs_sandbox_ensure_record (DfsSandbox *self, gboolean may_write);

/* Whether its files or its shell have been used through this object. */
gboolean dfs_sandbox_was_used (DfsSandbox *self);
/* All zero if it has no cache yet. */
DfsCacheStatus dfs_sandbox_get_cache_status (DfsSandbox *self);
void dfs_sandbox_expire_cache (DfsSandbox *self);
void dfs_sandbox_end_leases (DfsSandbox *self);
void dfs_sandbox_forget_inodes (DfsSandbox *self);
/* The barrier of an operation. With @is_stopped it passes if nothing waits to be sent. */
gboolean dfs_sandbox_land_changes (DfsSandbox *self, gboolean is_stopped, GCancellable *cancellable,
                                   GError **error);
/* After a restore has given the lifecycle a new id. It does not wait for the kernel. */
void dfs_sandbox_follow_id (DfsSandbox *self);

/* As dfs_context_fail(), for a failed request to the provider about this sandbox. */
gboolean dfs_sandbox_fail (DfsSandbox *self, GError **failure, GError **error);
