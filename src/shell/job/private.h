/* What the files of this folder share. */
#pragma once

#include "base/wait.h"
#include "shell/job/runner.h"

enum
{
  DFS_JOB_ID_DIGITS = 16,
  DFS_JOB_META_VERSION = 1,
  DFS_JOB_MAX_ATTEMPTS = 4, /* of a request that the sandbox refuses for a passing reason */
};

/* Shell text that names the file of stored variables, and its first line. */
#define DFS_VARIABLES_FILE                                                                         \
  "dfs_variables=${HOME:-$dfs_scratch}/.differently~env dfs_format='# variables 1'\n"

struct DfsJob
{
  char *id;
  char *command;
  char *cwd;
  GHashTable *env;
  double timeout;
  gsize kept_bytes;
  DfsOutput *kept[DFS_N_STREAMS];
  DfsOutputFunc output;
  gpointer output_data;
  gint64 started;

  GMutex lock; /* for all that follows */
  GCond changed;
  gint64 mtime;
  gboolean sent;
  gboolean ended;
  DfsJobResult result;

  GQueue input; /* of GBytes, not sent yet */
  gsize input_bytes;
  gboolean input_open;
  gboolean closed;
};

struct DfsRunner
{
  DfsRemote *remote;
  DfsProvider *provider;

  GMutex lock;       /* for all that follows */
  GString *garbage;  /* shell text that removes spent spools, sent with a later request */
  gint64 next_sweep; /* for spools that no mount came back for */
};

void dfs_job_add_output (DfsJob *self, DfsStream stream, const void *bytes, gsize size);
void dfs_job_end (DfsJob *self, const DfsJobResult *result);
/* Returns: (transfer full): all input that is queued; @out_last says whether it is the end */
GBytes *dfs_job_take_input (DfsJob *self, gboolean *out_last);
/* Returns %FALSE once the job is closed. */
gboolean dfs_job_wait_for_input (DfsJob *self);

/* The name of a spool. Sandboxes may share a scratch directory, and a fork may copy one. */
char *dfs_runner_spool_name (DfsRunner *self, const char *id);
/* Sends @body with control.sh. Returns: (transfer full): the reply, without its final newline */
char *dfs_runner_control (DfsRunner *self, DfsProbe *probe, const char *body,
                          GCancellable *cancellable, GError **error);
/* Appends text that defines dfs_unpack for @data and keeps @body within @room. */
gboolean dfs_runner_append_upload (DfsRunner *self, DfsProbe *probe, GString *body, GBytes *data,
                                   gsize room, GCancellable *cancellable, GError **error);
gsize dfs_runner_control_room (DfsRunner *self);
/* Turns a script's one-word refusal into an error. Returns %FALSE. */
gboolean dfs_runner_fail (const char *word, GError **error);
void dfs_append_exports (GString *text, GHashTable *env);

/* Sends a running job's input, on a thread of its own. */
typedef struct DfsJobFeeder DfsJobFeeder;

DfsJobFeeder *dfs_job_feeder_start (DfsRunner *runner, DfsProbe *probe, DfsJob *job,
                                    GError **error);
/* Fails if input was lost. */
gboolean dfs_job_feeder_check (DfsJobFeeder *self, GError **error);
/* Closes the job, and waits for the thread. */
void dfs_job_feeder_free (DfsJobFeeder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsJobFeeder, dfs_job_feeder_free)
