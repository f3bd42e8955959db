/* Caches the list of one sandbox's started jobs for 1 s (5 s if the quota is low). Thread-safe. */
#pragma once

#include "job/started.h"

typedef struct DfsStartedJobsCache DfsStartedJobsCache;

/* @on_end: called, with no lock held, before anyone is told that a job has ended */
DfsStartedJobsCache *dfs_started_jobs_cache_new (DfsRunner *runner, DfsGate *gate,
                                                 void (*on_end) (gpointer data), gpointer data);
void dfs_started_jobs_cache_free (DfsStartedJobsCache *self);

/* Takes %DFS_NO_WAIT. Returns: (transfer full) (element-type DfsStarted): not to be changed */
GPtrArray *dfs_started_jobs_cache_list (DfsStartedJobsCache *self, GCancellable *cancellable,
                                        GError **error);
/* Makes the next list ask the sandbox. */
void dfs_started_jobs_cache_expire (DfsStartedJobsCache *self);
