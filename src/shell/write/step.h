/* The commands for one change: its checks, its work, and then its mode and time. */
#pragma once

#include "shell/write/plan.h"

/* @alone: it is the batch's only change, so it may use up the data's file */
void dfs_step_add_change (DfsPlan *plan, const DfsChange *change, gboolean alone);
/* Appends the commands that make sure of the folders which the changes assume, each once. */
void dfs_step_add_folder_checks (DfsPlan *plan, DfsChange *const *changes, guint count);
/* For the functions of checks.sh. */
void dfs_step_add_assumptions (DfsPlan *plan, const DfsAssumed *assumed);
/* One chmod for each mode among @changes, which it sorts. */
void dfs_step_add_chmods (DfsPlan *plan, GPtrArray *changes);
/* The caller reports the file's inode. */
void dfs_step_add_change_in_series (DfsPlan *plan, const DfsChange *change);
/* @folder_times: a folder's path to the variable with its ctime from before the batch */
void dfs_step_add_folder_time (DfsPlan *plan, const DfsChange *change, GHashTable *folder_times);
