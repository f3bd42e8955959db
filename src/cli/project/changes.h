/* `differently diff` with one argument: a sandbox's work since its push. */
#pragma once

#include "cli/project/inventory.h"
#include "pool/sandbox.h"

typedef struct
{
  gboolean names_only;
  gboolean stat;
  gboolean no_ignore;
  char **excludes; /* nullable */
} DfsDiffOptions;

/* @inventory: of a sandbox that has a push. Returns: (transfer full): what to print */
GBytes *dfs_project_diff (DfsSandbox *sandbox, DfsInventory *inventory,
                          const DfsDiffOptions *options, GCancellable *cancellable, GError **error);
