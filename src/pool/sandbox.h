/* One sandbox: its state, its files and its commands. A new sandbox with an old name is a new
 * object, and the old one gives %DFS_ERROR_NOT_FOUND.
 *
 * Everything is thread-safe. A function that takes @cancellable may block, and puts failures of the
 * provider or the sandbox in the errors file itself. Those that only look something up also take
 * %DFS_NO_WAIT. */
#pragma once

#include "base/json.h"
#include "cache/cache.h"
#include "job/job.h"

typedef struct DfsPool DfsPool;
typedef struct DfsSandbox DfsSandbox;

DfsSandbox *dfs_sandbox_ref (DfsSandbox *self);
void dfs_sandbox_unref (DfsSandbox *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsSandbox, dfs_sandbox_unref)

const char *dfs_sandbox_get_name (DfsSandbox *self);
DfsPool *dfs_sandbox_get_pool (DfsSandbox *self);
DfsProvider *dfs_sandbox_get_provider (DfsSandbox *self);
DfsRemote *dfs_sandbox_get_remote (DfsSandbox *self);
/* Whether something else made it, so that we never end it. */
gboolean dfs_sandbox_is_attached (DfsSandbox *self);
/* Whether the guard for git is lifted, by its pool or by trust-git. */
gboolean dfs_sandbox_trusts_git (DfsSandbox *self);
/* Differs for each object in this process, and is never 0. */
guint64 dfs_sandbox_get_serial (DfsSandbox *self);

/* As last known. The state is %DFS_STATE_GONE once it is deleted. */
DfsState dfs_sandbox_peek_state (DfsSandbox *self);
/* Returns: (transfer full): as last known; the id may be %NULL while it is provisioning */
DfsSandboxInfo *dfs_sandbox_peek_info (DfsSandbox *self);

/* Members of its record, which processes share; gate/record.h has the list. These never send a
 * request. Returns: (transfer full) (nullable) */
json_object *dfs_sandbox_load (DfsSandbox *self, DfsMember member);
/* Takes @value. %NULL removes the member. */
gboolean dfs_sandbox_store (DfsSandbox *self, DfsMember member, json_object *value, GError **error);

/* Takes in what other processes with this state directory have done to it, as every use does. */
gboolean dfs_sandbox_catch_up (DfsSandbox *self, GCancellable *cancellable, GError **error);

/* For the status file: as the pool's list, at most 5 s old, has it. */
gboolean dfs_sandbox_get_state (DfsSandbox *self, DfsState *out_state, GCancellable *cancellable,
                                GError **error);
/* Returns: (transfer full): the info file, likewise */
json_object *dfs_sandbox_describe (DfsSandbox *self, GCancellable *cancellable, GError **error);

/* Returns: (transfer full): made on first use, in any state. Fails only if the sandbox is gone. */
DfsCache *dfs_sandbox_ref_cache (DfsSandbox *self, GError **error);

/**
 * dfs_sandbox_run:
 *
 * Waits for the sandbox to answer and for pending changes, runs @job, once, and returns when it
 * has ended, with any exit code, or when a started one runs. Cancelling ends the job's process
 * group. A connection waits for no changes.
 */
gboolean dfs_sandbox_run (DfsSandbox *self, DfsJob *job, GCancellable *cancellable, GError **error);
/* Returns: (transfer full) (nullable): the job that stdout, stderr and exit_code show */
DfsJob *dfs_sandbox_ref_last_job (DfsSandbox *self);
/* For a terminal, while it runs or before. */
gboolean dfs_sandbox_resize (DfsSandbox *self, DfsJob *job, DfsTerminalSize size,
                             GCancellable *cancellable, GError **error);

/* Waits until a sandbox that is starting or resuming answers; fails unless it then runs. */
gboolean dfs_sandbox_wait_ready (DfsSandbox *self, GCancellable *cancellable, GError **error);
/* Waits until no process runs an operation on it, such as its create, and takes in the result. */
gboolean dfs_sandbox_wait_operations (DfsSandbox *self, GCancellable *cancellable, GError **error);
gboolean dfs_sandbox_pause (DfsSandbox *self, GCancellable *cancellable, GError **error);
gboolean dfs_sandbox_resume (DfsSandbox *self, GCancellable *cancellable, GError **error);
gboolean dfs_sandbox_set_ttl (DfsSandbox *self, guint ttl, GCancellable *cancellable,
                              GError **error);
/* @name may be %NULL and @ttl 0, for the defaults. Returns: (transfer full): the name */
char *dfs_sandbox_snapshot (DfsSandbox *self, const char *name, guint ttl,
                            GCancellable *cancellable, GError **error);
/* Returns: (transfer full): the new sandbox, once it answers */
DfsSandbox *dfs_sandbox_fork (DfsSandbox *self, const char *name, guint ttl,
                              GCancellable *cancellable, GError **error);
/* Replaces it at the provider with a sandbox from @snapshot. This object and its cache go on. */
gboolean dfs_sandbox_restore (DfsSandbox *self, const char *snapshot, GCancellable *cancellable,
                              GError **error);
/* In any state, with its pending changes. One that is already gone is a success. An attached one is
 * only forgotten, and its pending changes land or are kept as files. */
gboolean dfs_sandbox_delete (DfsSandbox *self, GCancellable *cancellable, GError **error);

/* The ctl lines of these names. The last two may wait for the kernel. */
gboolean dfs_sandbox_sync (DfsSandbox *self, GCancellable *cancellable, GError **error);
void dfs_sandbox_refresh (DfsSandbox *self);
void dfs_sandbox_discard (DfsSandbox *self);
