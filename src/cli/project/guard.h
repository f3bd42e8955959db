/* Refuses work that would do harm on this machine once it is checked out or merged. */
#pragma once

#include "cli/project/work.h"

/* Looks at each new commit, since a rebase or a bisect checks out each. It fails if one adds or
 * changes a folder that git would take for a repository, unless the sandbox is trusted; or if one
 * would overwrite a file that is ignored in the user's work tree. */
gboolean dfs_guard_branch (const DfsWork *work, GError **error);

/* Only the first check, on the whole difference. @pathspecs: what the patch is limited to */
gboolean dfs_guard_patch (const DfsWork *work, char **pathspecs, GError **error);

/* Returns: (transfer full): git's arguments that compare the pushed commit with the work */
GStrv dfs_work_diff_argv (const DfsWork *work, const char *const *options, char **pathspecs);
