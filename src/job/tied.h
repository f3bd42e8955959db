/* A tied job is a script of ours whose stdin and stdout are connected to a client. It gets a stream
 * of its own if the transport has streams, and is otherwise polled through a spool. */
#pragma once

#include "job/private.h"

/* @entry: an embedded script that includes tied.sh
 * Returns: (transfer full): that script and a call of dfs_tied_begin, to which to append a call */
GString *dfs_tied_begin_script (DfsJob *job, DfsProbe *probe, const char *entry);

/* Runs @script to its end. After a failure it may be running on. */
gboolean dfs_tied_run (DfsRunner *runner, DfsJob *job, const char *script,
                       GCancellable *cancellable, GError **error);
/* Likewise, on the adapter's terminal. @guard is a script that cleans up when its stdin ends, which
 * happens when this process exits. */
gboolean dfs_tied_run_on_terminal (DfsRunner *runner, DfsJob *job, const char *script,
                                   const char *guard, GCancellable *cancellable, GError **error);
