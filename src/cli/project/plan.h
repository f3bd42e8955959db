/* Decides which files a push writes and removes. It compares three states of each: as it was last
 * pushed, as it is here, and as it is in the sandbox. */
#pragma once

#include "cli/project/manifest.h"
#include "cli/project/pulls.h"

/* Each array has paths, in order. */
typedef struct
{
  GPtrArray *writes;
  GPtrArray *removals;  /* with all that is below them; they go first */
  GPtrArray *kept;      /* changed only in the sandbox, and not pulled */
  GPtrArray *conflicts; /* the push would destroy what only the sandbox has */
} DfsPushPlan;

/* Also adds to @next the files that are no part of the project. @last: (nullable) */
DfsPushPlan *dfs_push_plan_new (DfsManifest *next, const DfsManifest *last,
                                const DfsInventory *inventory, const DfsPulls *pulls,
                                gboolean force);
void dfs_push_plan_free (DfsPushPlan *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPushPlan, dfs_push_plan_free)
