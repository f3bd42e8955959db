/* Single flight: one caller at a time makes a slow request, and the others wait for its outcome.
 * The owner keeps the answer, under a mutex that must be held for every call but the end:
 *
 *   DFS_LOCK (&self->lock);
 *   if (!dfs_single_flight_wait (&self->flight, DFS_FOREVER, cancellable, error))
 *     return NULL;
 *   if (self->answer == NULL)
 *     {
 *       dfs_single_flight_begin (&self->flight);
 *       Answer *answer = ask (cancellable, &failure);
 *       dfs_single_flight_end (&self->flight, failure);
 *       self->answer = answer;
 *     }
 */
#pragma once

#include "base/wait.h"

typedef struct
{
  gboolean running; /* the owner may read this; the rest is private */
  GMutex *lock;
  GCond ended;
  guint64 failures;
  GError *last_failure;
} DfsSingleFlight;

void dfs_single_flight_init (DfsSingleFlight *self, GMutex *lock);
void dfs_single_flight_clear (DfsSingleFlight *self);

/* Waits until no request is running, or until @deadline. Fails if @cancellable ends or forbids the
 * wait, or with the error of a request that failed meanwhile, so that the waiters do not each
 * repeat it in turn. */
gboolean dfs_single_flight_wait (DfsSingleFlight *self, gint64 deadline, GCancellable *cancellable,
                                 GError **error);

/* Marks a request as running, and releases the mutex. No other may be running. */
void dfs_single_flight_begin (DfsSingleFlight *self);

/* Takes the mutex, on any thread, and wakes the waiters. They fail with @failure, unless it is
 * %NULL or a cancellation, which concerns only the caller that was cancelled. */
void dfs_single_flight_end (DfsSingleFlight *self, const GError *failure);
