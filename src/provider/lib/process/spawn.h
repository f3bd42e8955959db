/* Starts a subprocess. GSubprocess would fork the whole daemon to set up a session, and would wait
 * for background jobs that inherit the output. */
#pragma once

#include "base/config/files.h"

#define DFS_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

typedef struct
{
  const char *const *argv; /* the first is an absolute path */
  const char *const *envp; /* nullable: a PATH and the C locale */
  const char *input;       /* nullable: its stdin, which is sent only by dfs_child_wait() */
  const char *script;      /* nullable: a file's contents, open as descriptor 3 */
  gboolean no_pipes;       /* for a program that leaves a daemon behind */
  gboolean terminal;       /* for dfs_pipes_spawn(): its stdin and stdout are a raw terminal */
  guint timeout;           /* seconds until its process group is killed */
  gsize max_output;        /* for dfs_child_wait(); 0 discards its stdout */
} DfsSpawn;

/**
 * dfs_spawn_process:
 * @fds: its stdin, stdout and stderr; each that is negative becomes /dev/null
 *
 * Starts a session of its own, in /, with default signal handling and no other descriptors.
 *
 * Returns: a descriptor that turns readable when it ends, or -1 with errno set
 */
DfsFd dfs_spawn_process (const DfsSpawn *spawn, const int fds[3], GPid *out_pid);

/* Makes a pipe from a child. Returns the child's end, or -1; @out_ours never blocks. */
DfsFd dfs_spawn_open_output (DfsFd *out_ours);

/* Sets @error for the errno value @number of either. */
void dfs_spawn_fail (const DfsSpawn *spawn, int number, GError **error);
