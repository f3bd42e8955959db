/* The stdin, stdout and stderr of a program that runs on while we talk to it. Only one thread may
 * use it at a time. Nothing is read between calls, so a program that writes is held back. */
#pragma once

#include "provider/lib/process/spawn.h"
#include "provider/provider.h"

/* @spawn: its timeout counts from dfs_pipes_release() */
DfsPipes *dfs_pipes_spawn (const DfsSpawn *spawn, GError **error);

/**
 * dfs_pipes_adopt:
 * @input: (transfer full): a FIFO that is open for reading too, so that it raises no SIGPIPE
 * @output: (transfer full): a FIFO
 * @done: (transfer full): hangs up when the process ends
 * @files: (transfer full): paths to unlink once it has started
 *
 * Follows a process that someone else starts. The descriptors must not block.
 */
DfsPipes *dfs_pipes_adopt (DfsFd input, DfsFd output, DfsFd done, char **files);

/* Closes the pipes. The program is killed if it has not exited after its timeout. */
void dfs_pipes_release (DfsPipes *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPipes, dfs_pipes_release)

GPid dfs_pipes_get_pid (DfsPipes *self);
void dfs_pipes_kill (DfsPipes *self);

/* Never waits. Returns -1 while the program runs, or 128 plus the signal that killed it. */
int dfs_pipes_get_exit_code (DfsPipes *self);

/* Never waits. Whether the program still runs, and has been given all that was to be sent. */
gboolean dfs_pipes_are_usable (DfsPipes *self);

/* Its stderr so far, as valid UTF-8. A long one lacks its middle. */
char *dfs_pipes_dup_stderr (DfsPipes *self);

typedef struct
{
  const void *input;
  gsize input_size;
  const char *until; /* nullable: then it only sends */
  gsize expected_size;
  gsize max_size;
  DfsWatchdog *watchdog; /* nullable */
  /* In place of @until: closes stdin after the input, and reads until the program exits. A
   * @max_size of 0 then discards the output. */
  gboolean until_exit;
  gint64 deadline; /* monotonic, or 0 for none: it is killed then, with %DFS_ERROR_TIMED_OUT */
} DfsExchange;

/**
 * dfs_pipes_exchange:
 *
 * Sends the input and reads up to the text @until, both at once. What follows that text is kept
 * for the next exchange. After a failure the pipes are no longer usable.
 *
 * Returns: (transfer full): what came before the text, with a NUL after its end; or %NULL with
 *   %DFS_ERROR_REPLY_TOO_BIG, or with %DFS_ERROR_OUTCOME_UNKNOWN if it ended or fell silent
 */
GBytes *dfs_pipes_exchange (DfsPipes *self, const DfsExchange *exchange, GCancellable *cancellable,
                            GError **error);

/* Never waits. Whether an exchange has found the program's output at its end. */
gboolean dfs_pipes_have_ended (DfsPipes *self);

/* For a full-duplex stream, in which one thread may receive while another sends. */

/* Returns: (transfer full): what has come, which is nothing only after @timeout; or %NULL with
 *   %DFS_ERROR_OUTCOME_UNKNOWN at its end */
GBytes *dfs_pipes_receive (DfsPipes *self, gint64 timeout, GCancellable *cancellable,
                           GError **error);
/* Waits until cancelled if the program reads no more. */
gboolean dfs_pipes_send (DfsPipes *self, GBytes *bytes, GCancellable *cancellable);
void dfs_pipes_end_input (DfsPipes *self);
