/* How a job reaches its sandbox. launch.c handles the standard streams and the terminal. */
#pragma once

#include "cli/invocation.h"
#include "cli/tty.h"
#include "cli/workspace.h"

typedef struct DfsLaunchBackend DfsLaunchBackend;

struct DfsLaunchBackend
{
  GCancellable *interrupted; /* cancelling it ends the job */
  gboolean feed_can_hang;    /* feed may block until the job ends, even if it is cancelled */

  /* For a terminal, returns only once Ctrl-C may go to the sandbox instead of to us. */
  gboolean (*start) (DfsLaunchBackend *self, const DfsJobSpec *spec, GError **error);
  /* These two get the backend as their data, on other threads. */
  DfsFeedFunc feed;
  DfsResizeFunc resize;
  /* Called on another thread, for a job with no terminal. Fails unless the job has been sent. */
  gboolean (*signal) (DfsLaunchBackend *self, int number, GCancellable *cancellable);
  /* Passes the output to the spec's callback until the job ends. */
  gboolean (*wait) (DfsLaunchBackend *self, DfsJobResult *out_result, GError **error);
  /* Returns: (transfer full) (nullable): the result as ctl gives it, without the output, if the job
   * has one */
  json_object *(*describe) (DfsLaunchBackend *self);
  void (*free) (DfsLaunchBackend *self);
};

/* Uses the ctl file of the sandbox that @directory shows, and so the mount's configuration,
 * credentials and open connections. When we die, the mount ends the job. */
DfsLaunchBackend *dfs_launch_backend_via_mount (const char *directory, GError **error);
DfsLaunchBackend *dfs_launch_backend_via_provider (const DfsWorkspaceOptions *options,
                                                   GError **error);
