/* Asks a sandbox what it has. The first look skips what is probably ignored, so that a tree such as
 * node_modules is not even listed; the other functions look closer. */
#pragma once

#include "cli/project/inventory.h"
#include "pool/sandbox.h"

/* One request. It first waits for a mount's pending changes. */
DfsInventory *dfs_survey (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);

/* Lists @skipped, which are among the inventory's skipped files and folders.
 * @guess: whether to skip what is probably ignored within those folders */
gboolean dfs_survey_enter (DfsInventory *inventory, DfsSandbox *sandbox, GPtrArray *skipped,
                           gboolean guess, GCancellable *cancellable, GError **error);

gboolean dfs_survey_has_skipped (const DfsInventory *inventory, const char *path);
/* Looks for those keys of @paths that the inventory has skipped. Mostly there are none. */
gboolean dfs_survey_find (DfsInventory *inventory, DfsSandbox *sandbox, GHashTable *paths,
                          GCancellable *cancellable, GError **error);

/* Returns: (transfer full): "POOL/NAME" */
char *dfs_label_sandbox (DfsSandbox *sandbox);
