/* Runs and ends the jobs of one sandbox. Thread-safe; all that takes a cancellable blocks. */
#pragma once

#include "job/job.h"

typedef struct DfsRunner DfsRunner;

DfsRunner *dfs_runner_new (DfsRemote *remote);
void dfs_runner_free (DfsRunner *self);

/* Called when an exec has new output or has ended, before either becomes visible. */
typedef void (*DfsProgressFunc) (gpointer data);

/* Returns when @job has ended, or a started one runs. After a failure, cancellation included, it
 * may be running on. */
gboolean dfs_runner_run (DfsRunner *self, DfsJob *job, DfsProgressFunc progress, gpointer data,
                         GCancellable *cancellable, GError **error);
/* Ends a job whose run failed, or keeps it from starting, and removes its spool. */
gboolean dfs_runner_abort (DfsRunner *self, DfsJob *job, GCancellable *cancellable, GError **error);
/**
 * dfs_runner_signal:
 * @which: a started job's name or the id of any job, whichever process started it
 * @number: 0 is SIGTERM, and SIGKILL for what is left after the grace period. That and SIGKILL
 * reach all the job's descendants, and return when those have ended. SIGINT, SIGTERM, SIGHUP and
 * SIGQUIT go to the job's session.
 */
gboolean dfs_runner_signal (DfsRunner *self, const char *which, int number,
                            GCancellable *cancellable, GError **error);
gboolean dfs_terminal_resize (DfsRunner *runner, DfsJob *job, DfsTerminalSize size,
                              GCancellable *cancellable, GError **error);

gboolean dfs_job_id_is_valid (const char *text);

/* Makes dfs_job_feed() fail from now on. */
void dfs_job_close (DfsJob *self);
/* Whether a request that starts it may have gone out. */
gboolean dfs_job_was_sent (DfsJob *self);
