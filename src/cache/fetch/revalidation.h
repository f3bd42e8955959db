/* Chooses the cached directories that one request checks for changes. */
#pragma once

#include "cache/fetch/source.h"
#include "shell/read/change-query.h"

/* The monotonic time until which the directory's entries need no listing, or 0. */
gint64 dfs_dir_fresh_until (const DfsNode *dir);

/* Whether a directory should be listed between two batches, and not beside one. */
typedef enum
{
  DFS_GAP_NONE,
  DFS_GAP_PREFERRED, /* beside our appends, a listing cannot show a job's */
  DFS_GAP_NEEDED,    /* beside our removals, a count of its names would not add up */
} DfsGap;

DfsGap dfs_dir_gap_between_batches (DfsNode *dir);

/**
 * dfs_revalidation_choose:
 * @dir: a stale directory that a reader waits for
 * @in_readdir_walk: that reader goes from one directory to the next with readdir
 * @dirs: receives a reference to each chosen directory, in the order of the query's paths
 *
 * Chooses @dir, its ancestors, and as many other directories as one request can take.
 */
DfsChangeQuery *dfs_revalidation_choose (const DfsSource *source, const DfsProbe *probe,
                                         DfsNode *dir, gboolean in_readdir_walk, GPtrArray *dirs);
