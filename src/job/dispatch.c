/* Which way each kind of job runs. */
#include "job/port.h"
#include "job/run.h"
#include "job/terminal.h"

gboolean
dfs_runner_run (DfsRunner *self, DfsJob *job, DfsProgressFunc progress, gpointer data,
                GCancellable *cancellable, GError **error)
{
  if (job->kind == DFS_JOB_TERMINAL)
    return dfs_terminal_run (self, job, cancellable, error);
  if (job->kind == DFS_JOB_CONNECTION)
    return dfs_port_connect (self, job, cancellable, error);
  return dfs_job_run_spooled (self, job, progress, data, cancellable, error);
}
