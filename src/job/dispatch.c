#include "job/private.h"
#include "job/relay/port.h"

gboolean
dfs_runner_run (DfsRunner *self, DfsJob *job, DfsProgressFunc progress, gpointer data,
                GCancellable *cancellable, GError **error)
{
  if (job->traits->driver == DFS_DRIVER_TERMINAL)
    return dfs_terminal_run (self, job, cancellable, error);
  if (job->traits->driver == DFS_DRIVER_PORT)
    return dfs_port_connect (self, job, cancellable, error);
  return dfs_job_run_spooled (self, job, progress, data, cancellable, error);
}
