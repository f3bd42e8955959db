/* The files that only show something: status, info, stdout, errors, stats and the like. */
#pragma once

#include "fs/inodes.h"

/* Fills in the size and mtime of those that grow, for `tail -f`. Never waits. */
void dfs_view_stat (const DfsTreeEntry *entry, struct stat *attr);
gboolean dfs_view_open (DfsRequest *request, GError **error);
