/* A sandbox's started jobs, by name. dfs_sandbox_run() starts one. The rules of sandbox.h hold. */
#pragma once

#include "job/started.h"
#include "pool/sandbox.h"

/* Returns: (transfer full) (element-type DfsStarted): not to be changed */
GPtrArray *dfs_sandbox_list_started (DfsSandbox *self, GCancellable *cancellable, GError **error);
/* Returns: (transfer full): or %DFS_ERROR_NOT_FOUND */
DfsStarted *dfs_sandbox_find_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                                      GError **error);
/* Likewise, but it asks the sandbox however new the last answer is. */
DfsStarted *dfs_sandbox_look_at_started (DfsSandbox *self, const char *name,
                                         GCancellable *cancellable, GError **error);
/* As dfs_started_read(). */
GBytes *dfs_sandbox_read_started (DfsSandbox *self, const DfsStarted *job, DfsStream stream,
                                  guint64 *inout_offset, gsize size, GCancellable *cancellable,
                                  GError **error);
/* Returns: (transfer full): the job, once it has ended. Cancelling leaves it running. */
DfsStarted *dfs_sandbox_wait_started (DfsSandbox *self, const char *name, GCancellable *cancellable,
                                      GError **error);
gboolean dfs_sandbox_remove_started (DfsSandbox *self, const DfsStarted *job,
                                     GCancellable *cancellable, GError **error);

/* Adds its name and how it has ended to @object. */
void dfs_started_describe (const DfsStarted *job, json_object *object);

/* As dfs_runner_signal(). An exec's dfs_sandbox_run() goes on, and gets its output and exit code.
 * A signal for an exec of this process that has not been sent yet fails at once. */
gboolean dfs_sandbox_signal (DfsSandbox *self, const char *which, int number,
                             GCancellable *cancellable, GError **error);
/* Likewise, with the number 0. */
gboolean dfs_sandbox_kill (DfsSandbox *self, const char *which, GCancellable *cancellable,
                           GError **error);
