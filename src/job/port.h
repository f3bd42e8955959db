/* TCP connections to a port on the sandbox's loopback. */
#pragma once

#include "job/runner.h"

/* Fails if connections to @port cannot be carried. @listener: the inode of our own socket */
gboolean dfs_port_check (DfsRunner *runner, guint port, guint64 listener, GCancellable *cancellable,
                         GError **error);
/* As dfs_runner_run(), for a %DFS_JOB_CONNECTION. */
gboolean dfs_port_connect (DfsRunner *runner, DfsJob *job, GCancellable *cancellable,
                           GError **error);
