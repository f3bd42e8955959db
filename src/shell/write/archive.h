/* Folds a run of changes into tar archives, which are far faster than processes for each. */
#pragma once

#include "shell/write/plan.h"

/* Adds one step for as many of the first changes as fit in it, and returns how many: perhaps 0.
 * The step fails, leaving nothing that would hinder a second try, unless all that the changes
 * assume is true. */
guint dfs_archive_add_step (DfsPlan *plan, DfsChange *const *changes, guint count);
