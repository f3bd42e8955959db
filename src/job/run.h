/* Runs a job in a spool, and follows it with polls. */
#pragma once

#include "job/private.h"

/* As dfs_runner_run(), but returns as soon as a started job is running. @progress is nullable. */
gboolean dfs_job_run_spooled (DfsRunner *runner, DfsJob *job, DfsProgressFunc progress,
                              gpointer data, GCancellable *cancellable, GError **error);
