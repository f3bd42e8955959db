/* Ports of a sandbox that are reached from this machine. The rules of sandbox.h hold. */
#pragma once

#include "pool/sandbox.h"

enum
{
  DFS_SAME_PORT = -1,
};

/* @local: a port, 0 for a free one, or %DFS_SAME_PORT. Returns the one that it listens on, or 0. */
guint dfs_sandbox_forward (DfsSandbox *self, guint port, int local, GCancellable *cancellable,
                           GError **error);
gboolean dfs_sandbox_unforward (DfsSandbox *self, guint port, GError **error);
