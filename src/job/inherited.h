/* Requests about what a sandbox brings along from a snapshot: variables and job output. */
#pragma once

#include "job/runner.h"

/* Returns: (transfer full): the stored variables in base64, which is empty if there are none */
char *dfs_runner_fetch_variables (DfsRunner *self, GCancellable *cancellable, GError **error);
/* Adds what dfs_runner_fetch_variables() gave to the stored variables. */
gboolean dfs_runner_put_back_variables (DfsRunner *self, const char *fetched,
                                        GCancellable *cancellable, GError **error);
/* Removes other sandboxes' job output and, unless @keep_variables, the stored variables. */
gboolean dfs_runner_drop_inherited (DfsRunner *self, gboolean keep_variables,
                                    GCancellable *cancellable, GError **error);
