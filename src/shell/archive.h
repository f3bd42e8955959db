/* Folds a run of changes into one tar archive, which is far faster than a process for each. */
#pragma once

#include "shell/plan.h"

/* Adds one step for as many of the first changes as fit in it, and returns how many: perhaps 0. */
guint dfs_archive_add_step (DfsPlan *plan, DfsChange *const *changes, guint count);
