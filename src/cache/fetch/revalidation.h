/* Chooses the cached directories that one request checks for changes. */
#pragma once

#include "cache/fetch/source.h"
#include "shell/read/change-query.h"

/* The monotonic time until which the directory's entries need no listing, or 0. */
gint64 dfs_dir_fresh_until (const DfsNode *dir);

/* Whether a listing of @dir would be of no use while a batch runs. It could not tell our pending
 * appends from another writer's, nor compare a count of names with the cache while we remove some.
 * With one batch after another, the directory would stay outdated for as long as we write. */
gboolean dfs_dir_needs_gap_between_batches (DfsNode *dir);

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
