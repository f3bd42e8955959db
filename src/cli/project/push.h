/* Puts a work tree into a sandbox: one request to see what it has, and one transfer. */
#pragma once

#include "cli/project/source.h"
#include "pool/sandbox.h"

/* Several threads may push one @source. What the user should know is said on stderr.
 * Returns: (transfer full): a line that says what was done */
char *dfs_push (DfsSource *source, DfsSandbox *sandbox, gboolean force, GCancellable *cancellable,
                GError **error);
