/* A user's command on a terminal in the sandbox. */
#pragma once

#include "job/runner.h"

/* As dfs_runner_run(). With a name, the command goes to a shell of that name, unless that runs. */
gboolean dfs_terminal_run (DfsRunner *runner, DfsJob *job, GCancellable *cancellable,
                           GError **error);
gboolean dfs_terminal_resize (DfsRunner *runner, DfsJob *job, DfsTerminalSize size,
                              GCancellable *cancellable, GError **error);
