/* Converts a sandbox's files as `git add` would: LFS content to pointers, CRLF to LF and the like.
 */
#pragma once

#include "cli/project/work.h"

/* Returns: (transfer full): each fetched path that may need that, to the id of its blob in the
 * scratch repository */
GHashTable *dfs_filter_files (const DfsWork *work, GError **error);
