/* Sends a polled job its input and heartbeats, and limits the rate of a tied job's requests. The
 * input goes in numbered pieces, so that each arrives once and in order. */
#pragma once

#include "job/private.h"

typedef struct DfsJobFeeder DfsJobFeeder;

/* Starts a thread. @heartbeats: send them while a slow reader delays the next poll */
DfsJobFeeder *dfs_job_feeder_start (DfsRunner *runner, DfsJob *job, gboolean input_ended,
                                    gboolean heartbeats, GError **error);
/* Closes the job, and waits for the thread. */
void dfs_job_feeder_free (DfsJobFeeder *self);

/* Fails if input was lost. */
gboolean dfs_job_feeder_check (DfsJobFeeder *self, GError **error);

/* Waits until the rate limit allows a poll, unless the poll is @urgent. May append queued input to
 * @body. After a success, the caller must call dfs_job_feeder_end_poll(). */
gboolean dfs_job_feeder_begin_poll (DfsJobFeeder *self, gboolean urgent, GString *body,
                                    GCancellable *cancellable, GError **error);
void dfs_job_feeder_end_poll (DfsJobFeeder *self);
