/* The settings that the user wrote through the mount, by file. Those of a file with a
 * configuration's name are kept in the sandbox's record, as hashes, since a value may be a secret.
 * The others are of temporary files such as config.lock, and wait in memory for a rename. */
#pragma once

#include "cache/git/settings.h"
#include "gate/gate.h"

typedef struct DfsApprovals DfsApprovals;

/* @gate must outlive it. */
DfsApprovals *dfs_approvals_new (DfsGate *gate);
void dfs_approvals_free (DfsApprovals *self);

/* @settings: (element-type DfsSetting) */
void dfs_approvals_add (DfsApprovals *self, const char *path, GPtrArray *settings);
/* Follows the user's rename of a file, or of a folder with all that is below it. */
void dfs_approvals_move (DfsApprovals *self, const char *from, const char *to, gboolean is_dir);
/* Returns: (transfer none) (nullable): the first of @settings that the user did not write there */
const DfsSetting *dfs_approvals_find_missing (DfsApprovals *self, const char *path,
                                              GPtrArray *settings);
