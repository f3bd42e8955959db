/* Commits a sandbox's uncommitted work, with one `git fast-import` and no index. */
#pragma once

#include "cli/project/work.h"

/* Call it after dfs_work_fetch(). */
gboolean dfs_work_commit (DfsWork *work, GError **error);
