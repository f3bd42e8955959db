/* Shows a named shell to the client that enters it: first its screen, and then its live output. */
#pragma once

#include "job/private.h"

/* As dfs_tied_run(), for a @script that calls dfs_enter_shell. @link names the shell. */
gboolean dfs_viewer_run (DfsRunner *runner, DfsProbe *probe, DfsJob *job, const char *link,
                         const char *script, GCancellable *cancellable, GError **error);
