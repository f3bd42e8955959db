/* Subprocesses with bounded output and a deadline. GSubprocess would fork the whole daemon to set
 * up a session, and would wait for background jobs that inherit the output. */
#pragma once

#include "base/config/files.h"
#include "provider/provider.h"

#define DFS_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

typedef struct
{
  const char *const *argv; /* the first is an absolute path */
  const char *const *envp; /* nullable: a PATH and the C locale */
  const char *input;       /* nullable: its stdin, which is sent only by dfs_child_wait() */
  const char *script;      /* nullable: a file's contents, open as descriptor 3 */
  gboolean no_pipes;       /* for a program that leaves a daemon behind */
  guint timeout;           /* seconds until its process group is killed */
  gsize max_output;
} DfsSpawn;

typedef struct DfsChild DfsChild;

/* Starts a session of its own, in /, with default signal handling and no other descriptors. */
DfsChild *dfs_child_spawn (const DfsSpawn *spawn, GError **error);

/**
 * dfs_child_adopt:
 * @output: (transfer full): a non-blocking pipe
 * @done: (transfer full): hangs up when the process ends
 * @files: (transfer full): paths to unlink then
 *
 * Follows a process that someone else starts, and kills after @timeout seconds.
 */
DfsChild *dfs_child_adopt (DfsFd output, DfsFd done, char **files, guint timeout, gsize max_output);

/* One that has not ended runs on, until its timeout, with its output discarded. */
void dfs_child_release (DfsChild *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsChild, dfs_child_release)

GPid dfs_child_get_pid (DfsChild *self);
void dfs_child_kill (DfsChild *self);

/**
 * dfs_child_wait:
 * @request: (nullable): says how long it may be silent
 *
 * Returns: (transfer full): its stdout, whatever its exit code; or %NULL if it was cancelled,
 *   silent (%DFS_ERROR_OUTCOME_UNKNOWN), too slow or too verbose
 */
GBytes *dfs_child_wait (DfsChild *self, const DfsExecRequest *request, GCancellable *cancellable,
                        GError **error);

/* After the wait: whether it exited with 0, and the start of its stderr. */
gboolean dfs_child_succeeded (DfsChild *self);
const char *dfs_child_get_complaint (DfsChild *self);

/* Spawns and waits. Returns: (transfer full): the ended child, or %NULL after killing it */
DfsChild *dfs_child_run (const DfsSpawn *spawn, GCancellable *cancellable, GError **error);

/* dfs_child_wait() for an adapter's exec, counted in its stats. */
GBytes *dfs_child_finish_exec (DfsChild *self, DfsProvider *provider, const DfsExecRequest *request,
                               GCancellable *cancellable, GError **error);

/* Adds whether each of @programs, a %NULL-ended list, is in %DFS_SYSTEM_PATH. */
void dfs_require_programs (GPtrArray *requirements, const char *const *programs);
