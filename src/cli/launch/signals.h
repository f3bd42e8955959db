/* Passes our signals on to a running job, as if it were a child process. */
#pragma once

#include "cli/launch/backend.h"

typedef struct DfsSignalForwarder DfsSignalForwarder;

/* From now on, a signal cancels @backend only if it cannot be passed on, or is the second SIGINT,
 * which kills the job first. */
DfsSignalForwarder *dfs_signal_forwarder_new (DfsLaunchBackend *backend);
/* Frees @self. If the job died of a signal that we passed on, so will this process when it exits.
 * @result: (nullable): %NULL if the job's end is not known */
void dfs_signal_forwarder_finish (DfsSignalForwarder *self, const DfsJobResult *result);
