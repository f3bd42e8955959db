/* Runs of changes of one kind that share their checks, and where possible their process. */
#pragma once

#include "shell/write/plan.h"

/**
 * dfs_series_add_step:
 * @found: the path at which an earlier step of the batch has written each DfsChange.file
 * @folder_times: as for dfs_step_add_folder_time()
 *
 * Returns: how many of the first @changes it took, which may be none
 */
guint dfs_series_add_step (DfsPlan *plan, DfsChange *const *changes, guint count, GHashTable *found,
                           GHashTable *folder_times);
