/* The guard for git, for a tree that is copied out of a sandbox. It applies the mount's rules
 * (cache/git/) to what the destination will hold, so two copies cannot add up to a bad repository.
 */
#pragma once

#include "base/error.h"

/**
 * dfs_git_check_copy:
 * @staged: the folder that holds the copy, which will be merged into @destination
 * @name: the one name in it, or "." if it stands for a whole folder of the sandbox
 * @notes: gets a sentence for each thing that was left out
 *
 * Takes the execute bits from hooks, and removes symlinks that have a hook's name. Fails with
 * %DFS_ERROR_UNTRUSTED for a configuration that is not known to be harmless.
 */
gboolean dfs_git_check_copy (const char *staged, const char *destination, const char *name,
                             GPtrArray *notes, GError **error);
