/* The jobs of one sandbox: those under way through this process, the last of them, and the cached
 * list of what the sandbox has. Thread-safe. */
#pragma once

#include "job/started.h"

typedef struct DfsJobs DfsJobs;

/* Called, with no lock held, before anyone is told that a started job has ended. @watched: this
 * process started it or waits for it */
typedef void (*DfsJobEndFunc) (const DfsStarted *job, gboolean watched, gpointer data);

DfsJobs *dfs_jobs_new (DfsRemote *remote, DfsJobEndFunc on_end, gpointer data);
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
void dfs_jobs_watch (DfsJobs *self, const char *id);

/* As dfs_runner_signal(), but it waits for an exec of ours whose start is on its way. */
gboolean dfs_jobs_signal (DfsJobs *self, const char *which, int number, GCancellable *cancellable,
                          GError **error);

/* The list is at most 1 s old, or 5 s if the quota is low. Takes %DFS_NO_WAIT.
 * Returns: (transfer full) (element-type DfsStarted): not to be changed */
GPtrArray *dfs_jobs_list_started (DfsJobs *self, GCancellable *cancellable, GError **error);
/* The execs that run. Its request is passive, and it fails only as @cancellable makes it.
 * Returns: (transfer full) (element-type DfsStarted) */
GPtrArray *dfs_jobs_list_execs (DfsJobs *self, gboolean may_ask, GCancellable *cancellable,
                                GError **error);
/* Makes the next list of started jobs ask the sandbox; with @execs_too, also that of execs. */
void dfs_jobs_expire (DfsJobs *self, gboolean execs_too);
/* Takes a job that has been removed off the list, which saves a request for a new list. */
void dfs_jobs_forget (DfsJobs *self, const DfsStarted *job);
/* For a sandbox that we are making: there are no other execs to ask for. */
void dfs_jobs_assume_no_others (DfsJobs *self);
