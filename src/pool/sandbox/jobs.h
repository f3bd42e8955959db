/* The jobs of one sandbox: those under way through this mount, the last of them, and those that an
 * earlier mount left running. Thread-safe. */
#pragma once

#include "job/runner.h"

typedef struct DfsJobs DfsJobs;

DfsJobs *dfs_jobs_new (DfsRemote *remote);
void dfs_jobs_free (DfsJobs *self);

DfsRunner *dfs_jobs_get_runner (DfsJobs *self);

/* An exec or a terminal prevents a pause, and fails during one. An exec is recorded as the last
 * job even if it fails here. */
gboolean dfs_jobs_admit (DfsJobs *self, DfsJob *job, GError **error);
/* Does nothing for a job that was not admitted. @stray: it may be running on in the sandbox */
void dfs_jobs_dismiss (DfsJobs *self, DfsJob *job, gboolean stray);
/* Waits for up to @timeout. */
void dfs_jobs_wait_dismissed (DfsJobs *self, DfsJob *job, gint64 timeout);
/* Returns: (transfer full) (nullable) */
DfsJob *dfs_jobs_ref_last (DfsJobs *self);

/* Ends a job, whichever mount started it. */
gboolean dfs_jobs_kill (DfsJobs *self, const char *id, GCancellable *cancellable, GError **error);

/* Returns: (transfer full) (element-type DfsJobInfo). Fails only as @cancellable makes it. */
GPtrArray *dfs_jobs_list (DfsJobs *self, gboolean may_ask, GCancellable *cancellable,
                          GError **error);
/* For a sandbox that we are making: there are no others to ask for. */
void dfs_jobs_assume_no_others (DfsJobs *self);
/* Makes the next list ask the sandbox. */
void dfs_jobs_forget_others (DfsJobs *self);
