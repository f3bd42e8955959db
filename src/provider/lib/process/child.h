/* Runs a program to its exit, with bounded output and a deadline. This is one exchange on its
 * #DfsPipes. */
#pragma once

#include "provider/lib/process/spawn.h"
#include "provider/provider.h"

typedef struct DfsChild DfsChild;

DfsChild *dfs_child_spawn (const DfsSpawn *spawn, GError **error);

/* One that has not ended runs on, until its timeout, with its output discarded. */
void dfs_child_release (DfsChild *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsChild, dfs_child_release)

GPid dfs_child_get_pid (DfsChild *self);
void dfs_child_kill (DfsChild *self);

/**
 * dfs_child_wait:
 * @request: (nullable): says how long it may be silent
 *
 * Call it at most once.
 *
 * Returns: (transfer full): its stdout, whatever its exit code; or %NULL if it was cancelled,
 *   silent (%DFS_ERROR_OUTCOME_UNKNOWN), too slow or too verbose
 */
GBytes *dfs_child_wait (DfsChild *self, const DfsExecRequest *request, GCancellable *cancellable,
                        GError **error);

/* After the wait: whether it exited with 0, and its stderr. */
gboolean dfs_child_succeeded (DfsChild *self);
const char *dfs_child_get_stderr (DfsChild *self);

/* Spawns and waits. Returns: (transfer full): the ended child, or %NULL after killing it */
DfsChild *dfs_child_run (const DfsSpawn *spawn, GCancellable *cancellable, GError **error);

/* dfs_child_wait() for an adapter's exec, counted in its stats. */
GBytes *dfs_child_finish_exec (DfsChild *self, DfsProvider *provider, const DfsExecRequest *request,
                               GCancellable *cancellable, GError **error);

/* Adds whether each of @programs, a %NULL-ended list, is in %DFS_SYSTEM_PATH. */
void dfs_require_programs (GPtrArray *requirements, const char *const *programs);
