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
/* Ends a job's process group, whichever mount started it. */
gboolean dfs_runner_kill (DfsRunner *self, const char *id, GCancellable *cancellable,
                          GError **error);

typedef struct
{
  char *id;
  char *command; /* truncated if it is long */
  gint64 started;
} DfsJobInfo;

void dfs_job_info_free (DfsJobInfo *self);
DfsJobInfo *dfs_job_dup_info (DfsJob *self);
/* Its delivery is passive.
 * Returns: (transfer full) (element-type DfsJobInfo): what runs, whichever mount started it */
GPtrArray *dfs_runner_list (DfsRunner *self, GCancellable *cancellable, GError **error);

/* Keeps @env in the sandbox's home directory, for all later jobs there and in its forks. */
gboolean dfs_runner_store_variables (DfsRunner *self, GHashTable *env, GCancellable *cancellable,
                                     GError **error);
/* @env may be %NULL. */
gboolean dfs_variables_check (GHashTable *env, GError **error);
/* Adds copies of the entries of @source, which may be %NULL, to a table that frees them. */
void dfs_variables_add (GHashTable *env, GHashTable *source);

/* Makes dfs_job_feed() fail from now on. */
void dfs_job_close (DfsJob *self);
/* Whether a request that starts it may have gone out. */
gboolean dfs_job_was_sent (DfsJob *self);
