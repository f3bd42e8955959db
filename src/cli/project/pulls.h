/* What has been pulled from one sandbox, as its record has it. A push may replace that work, and a
 * pull may move a branch that only this sandbox's pulls have set. */
#pragma once

#include "cli/project/inventory.h"
#include "pool/sandbox.h"

typedef struct DfsPulls DfsPulls;

/* @push: (nullable): the sandbox's manifest. Files that were pulled after another do not count. */
DfsPulls *dfs_pulls_load (DfsSandbox *sandbox, const char *push);
void dfs_pulls_free (DfsPulls *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPulls, dfs_pulls_free)

/* Whether the last pull brought @path in this state. @file: (nullable): %NULL if it is deleted */
gboolean dfs_pulls_has_file (const DfsPulls *self, const char *path, const DfsProjectFile *file);
/* Whether the sandbox's HEAD was @commit at the last pull. */
gboolean dfs_pulls_has_head (const DfsPulls *self, const char *commit);
/* Whether the last pull into @branch left it at @commit. */
gboolean dfs_pulls_has_branch (const DfsPulls *self, const char *branch, const char *commit);

/* Records a pull. @paths: those that it brought, whose states are in @inventory */
gboolean dfs_pulls_add (DfsPulls *self, const DfsInventory *inventory, GPtrArray *paths,
                        const char *head, const char *branch, const char *commit, GError **error);
gboolean dfs_pulls_forget (DfsPulls *self, GError **error);
