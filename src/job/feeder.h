/* What goes to a job while it is polled: its input, in numbered pieces so that each arrives once
 * and in order, and signs of life. It also sets the pace of a tied job's requests. */
#pragma once

#include "job/private.h"

typedef struct DfsJobFeeder DfsJobFeeder;

/* Starts a thread. @beats: the job must hear from us even while its reader is slow */
DfsJobFeeder *dfs_job_feeder_start (DfsRunner *runner, DfsProbe *probe, DfsJob *job,
                                    gboolean input_ended, gboolean beats, GError **error);
/* Closes the job, and waits for the thread. */
void dfs_job_feeder_free (DfsJobFeeder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsJobFeeder, dfs_job_feeder_free)

/* Fails if input was lost. */
gboolean dfs_job_feeder_check (DfsJobFeeder *self, GError **error);

/* Waits until a poll may go, unless it is @urgent. It may append input to @body, for the poll to
 * take along. After a success, end the poll. */
gboolean dfs_job_feeder_begin_poll (DfsJobFeeder *self, gboolean urgent, GString *body,
                                    GCancellable *cancellable, GError **error);
void dfs_job_feeder_end_poll (DfsJobFeeder *self);

/* The most input for one request of @job. */
gsize dfs_job_input_room (DfsJob *job);
