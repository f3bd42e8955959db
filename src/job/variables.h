/* Requests about a sandbox's stored variables, and what it brings along from a snapshot. */
#pragma once

#include "job/runner.h"

/* Keeps @env in the sandbox's home directory, for all later jobs there and in its forks. */
gboolean dfs_runner_store_variables (DfsRunner *self, GHashTable *env, GCancellable *cancellable,
                                     GError **error);
/* Returns: (transfer full): the stored variables in base64, which is empty if there are none */
char *dfs_runner_fetch_variables (DfsRunner *self, GCancellable *cancellable, GError **error);
/* Adds what dfs_runner_fetch_variables() gave to the stored variables. */
gboolean dfs_runner_put_back_variables (DfsRunner *self, const char *fetched,
                                        GCancellable *cancellable, GError **error);
/* Removes other sandboxes' job output and, unless @keep_variables, the stored variables. */
gboolean dfs_runner_drop_inherited (DfsRunner *self, gboolean keep_variables,
                                    GCancellable *cancellable, GError **error);
