/* The retry policy of every call to a provider or a sandbox, and the pacing of polls. */
#pragma once

#include "provider/provider.h"

/* One call's deadline and backoff. Every layer that may repeat a part of the call uses the same
 * one, so that their retries do not multiply. Only one thread may use it. */
typedef struct
{
  DfsProvider *provider;
  gboolean repeatable; /* the call is harmless even if an attempt of unknown outcome took effect */
  gboolean command;
  gint64 deadline;
  gint64 first_delay;
  guint failures; /* since first_delay was set */

  /* For commands. */
  gint64 paused_at; /* 0 during an attempt; between attempts the deadline does not come closer */
  gint64 attempt_start;
  gint64 left_at_start; /* of the last attempt */
  gint64 grace;         /* the part of a long poll that the present attempt does not pay for */
  gint64 grace_used;
  guint bad_replies;
  guint64 progress;
} DfsRetry;

/* For a request to the provider. Its retry_timeout starts now. */
DfsRetry dfs_retry_begin (DfsProvider *provider, gboolean repeatable);

/* For a repeatable command in a sandbox. Only its attempts and the delays between them count
 * against retry_timeout, so it may wait for quota or for a resume for any time. */
DfsRetry dfs_retry_begin_command (DfsProvider *provider);

gint64 dfs_retry_get_time_left (const DfsRetry *self);

/* @long_poll: for how long the command means to be silent. That does not count, once in a call. */
void dfs_retry_begin_attempt (DfsRetry *self, gint64 long_poll);
/* An attempt that was @answered counts for at most a third of retry_timeout. If it took longer, it
 * was making progress, or it would have ended as stalled. */
void dfs_retry_end_attempt (DfsRetry *self, gboolean answered);

/* Makes at least @duration the time that is left. */
void dfs_retry_allow (DfsRetry *self, gint64 duration);
/* Restarts retry_timeout if a reply that comes in parts has never got as far as @position. */
void dfs_retry_note_progress (DfsRetry *self, guint64 position);

/* Makes the next delay at least about @least, and the later ones grow from there. */
void dfs_retry_slow_down (DfsRetry *self, gint64 least);

/**
 * dfs_retry_again:
 * @failure: how the last attempt ended
 *
 * Backs off after %DFS_ERROR_THROTTLED, %DFS_ERROR_NOT_RUN and, if the call is repeatable,
 * %DFS_ERROR_OUTCOME_UNKNOWN. Once time is up, the first becomes %DFS_ERROR_CAPACITY and the
 * others %DFS_ERROR_UNAVAILABLE. Any other failure is copied to @error as it is.
 *
 * Returns: whether to make another attempt
 */
gboolean dfs_retry_again (DfsRetry *self, const GError *failure, GCancellable *cancellable,
                          GError **error);

/**
 * dfs_retry_after_bad_reply:
 * @problem: what was wrong with an answer, such as that it was cut, or found an upload damaged
 *
 * Backs off likewise. Fails with %DFS_ERROR_PROTOCOL at the call's fifth bad reply, or once time is
 * up. The first bad reply is always retried, since the command's result is probably there.
 *
 * Returns: whether to make another attempt
 */
gboolean dfs_retry_after_bad_reply (DfsRetry *self, const char *problem, GCancellable *cancellable,
                                    GError **error);

typedef struct
{
  gint64 start;
  gint64 timeout;
} DfsPoll;

/* @timeout: microseconds */
DfsPoll dfs_poll_begin (gint64 timeout);

/**
 * dfs_poll_again:
 * @what: what is awaited, such as "the sandbox to start"
 *
 * Sleeps between two polls: briefly at first, and never longer than a second.
 *
 * Returns: %FALSE when cancelled, or with %DFS_ERROR_UNAVAILABLE once time is up
 */
gboolean dfs_poll_again (const DfsPoll *self, const char *what, GCancellable *cancellable,
                         GError **error);
