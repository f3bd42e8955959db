/* What the files of this folder share. */
#pragma once

#include <stdatomic.h>

#include "base/wait.h"
#include "job/runner.h"

enum
{
  DFS_JOB_ID_DIGITS = 16,
  DFS_JOB_META_VERSION = 1,
  DFS_LINK_PREFIX = 'n', /* of the link from a started job's name to its spool */
};

#define DFS_DAMAGED_UPLOAD "An upload keeps arriving damaged"

/* A call that may wait for a job to end. */
#define DFS_KILL_CALL ((DfsCall){ .delivery.duration = DFS_KILL_GRACE_SECONDS })

struct DfsJob
{
  char *id;
  DfsJobSpec spec; /* its own copy, but for the input and the size, which are below */
  const DfsJobTraits *traits;
  char *script; /* nullable: what runs in place of the command; set before it is sent */
  DfsOutput *kept[DFS_N_STREAMS];
  gint64 started;
  atomic_llong mtime;
  atomic_bool sent;

  GMutex lock; /* for all that follows */
  GCond changed;
  DfsTerminalSize size;
  gboolean ended;
  DfsJobResult result;

  GBytes *input; /* not sent yet */
  gboolean input_open;
  gboolean closed;
};

struct DfsRunner
{
  DfsRemote *remote;
  DfsProvider *provider;
  atomic_llong next_sweep; /* when to look for abandoned spools */
};

void dfs_job_add_output (DfsJob *self, DfsStream stream, const void *bytes, gsize size);
DfsTerminalSize dfs_job_get_size (DfsJob *self);
/* Call it with the job locked.
 * Returns: (transfer full): up to @most bytes of the input; @out_last says whether it is the end */
GBytes *dfs_job_take_input (DfsJob *self, gsize most, gboolean *out_last);
/* Waits for input or its end, up to the monotonic @deadline. Returns %FALSE once it is closed. */
gboolean dfs_job_wait_for_input (DfsJob *self, gint64 deadline);

/* Returns: (transfer full): what the names of this sandbox's spools have in common */
char *dfs_runner_dup_tag (DfsRunner *self);
/* The name of a spool. Sandboxes may share a scratch directory, and a fork may copy one. */
char *dfs_runner_spool_name (DfsRunner *self, DfsJobKind kind, const char *id);
char *dfs_runner_tag_name (DfsRunner *self, char prefix, const char *rest);
gboolean dfs_runner_has_streams (DfsRunner *self);
/* Waits until @job may send another request. */
gboolean dfs_runner_take_quota (DfsRunner *self, DfsJob *job, GCancellable *cancellable,
                                GError **error);
/* Sends @code with @script. @data: (nullable): what dfs_unpack writes; it is uploaded again if the
 * reply is "damaged". Returns: (transfer full): the reply, without its final newline */
char *dfs_runner_call (DfsRunner *self, const char *script, GBytes *data, const char *code,
                       GCancellable *cancellable, GError **error);
/* Sends @body as @call, whose script is control.sh unless it has another. */
GBytes *dfs_runner_control (DfsRunner *self, const char *body, DfsCall call,
                            GCancellable *cancellable, GError **error);
/* Appends text that defines dfs_unpack for @data and keeps @body within @room. */
gboolean dfs_runner_append_upload (DfsRunner *self, DfsProbe *probe, GString *body, GBytes *data,
                                   gsize room, GCancellable *cancellable, GError **error);
/* Turns a script's one-word refusal into an error. Returns %FALSE. */
gboolean dfs_runner_fail (const char *word, GError **error);
/* Returns: (transfer full): shell text that sets all of @job's variables */
char *dfs_runner_write_setup (DfsRunner *self, DfsJob *job);
/* Returns: (transfer full): the absolute path that @job starts in */
char *dfs_job_dup_cwd (DfsJob *self, DfsProbe *probe);
/* Returns: (transfer full): as much of the command as lists show */
char *dfs_job_dup_command_start (DfsJob *self);
/* For a one-word refusal to start @job. Returns %FALSE. */
gboolean dfs_job_fail_refused (DfsJob *self, DfsProbe *probe, const char *word, GError **error);
/* As dfs_runner_run(), through a spool that is polled. @progress is nullable. */
gboolean dfs_job_run_spooled (DfsRunner *runner, DfsJob *job, DfsProgressFunc progress,
                              gpointer data, GCancellable *cancellable, GError **error);
/* Likewise, on a terminal. With a name, the command goes to a shell of that name, unless one runs.
 */
gboolean dfs_terminal_run (DfsRunner *runner, DfsJob *job, GCancellable *cancellable,
                           GError **error);
