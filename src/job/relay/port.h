/* Forwarded connections as jobs, one for each, where the sandbox cannot run the tunnel's relay. */
#pragma once

#include "job/runner.h"

/* Fails if connections to @port cannot be carried. @listener: the inode of our own socket
 * @out_has_relay: whether the sandbox has a language for the relay */
gboolean dfs_port_check (DfsRunner *runner, guint port, guint64 listener, gboolean *out_has_relay,
                         GCancellable *cancellable, GError **error);
/* As dfs_runner_run(), for a %DFS_JOB_CONNECTION. */
gboolean dfs_port_connect (DfsRunner *runner, DfsJob *job, GCancellable *cancellable,
                           GError **error);
