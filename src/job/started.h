/* The jobs that a sandbox has, whichever process started them. These all block. */
#pragma once

#include "job/runner.h"

typedef enum
{
  DFS_STARTED_RUNNING,
  DFS_STARTED_EXITED,
  DFS_STARTED_KILLED,
} DfsStartedStatus;

/* A job's status when it was last listed. Immutable. */
typedef struct
{
  char *name; /* %NULL for an exec, which is listed only while it runs */
  char *id;
  char *command; /* truncated if it is long */
  gint64 started;
  DfsStartedStatus status;
  int exit_code;
  gboolean timed_out;
  gboolean cut;                 /* the disk did not take all of its output */
  guint64 first[DFS_N_STREAMS]; /* what comes before this offset has been dropped */
  guint64 end[DFS_N_STREAMS];
} DfsStarted;

DfsStarted *dfs_started_new_for_exec (DfsJob *job);
DfsStarted *dfs_started_ref (DfsStarted *self);
void dfs_started_unref (DfsStarted *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsStarted, dfs_started_unref)

/* The word that its status file shows. */
const char *dfs_started_status_name (const DfsStarted *self);

/* Skips the lines that name no job. Returns: (transfer full) (element-type DfsStarted) */
GPtrArray *dfs_started_parse (const char *text);
GPtrArray *dfs_runner_list (DfsRunner *runner, DfsDeliveryMode mode, GCancellable *cancellable,
                            GError **error);

/* Returns: (transfer full): up to @size bytes. @inout_offset skips what has been dropped. */
GBytes *dfs_started_read (DfsRunner *runner, const DfsStarted *job, DfsStream stream,
                          guint64 *inout_offset, gsize size, GCancellable *cancellable,
                          GError **error);
/* Returns once it has ended or gone. @waiter: a random word. After a cancellation, the request goes
 * on waiting in the sandbox for a while, unless that waiter is dismissed. */
gboolean dfs_started_wait (DfsRunner *runner, const DfsStarted *job, const char *waiter,
                           GCancellable *cancellable, GError **error);
void dfs_started_dismiss_waiter (DfsRunner *runner, const DfsStarted *job, const char *waiter,
                                 GCancellable *cancellable);
/* Kills it too. */
gboolean dfs_started_remove (DfsRunner *runner, const DfsStarted *job, GCancellable *cancellable,
                             GError **error);
