/* The pools of one mount or one command. Everything is thread-safe. */
#pragma once

#include "pool/pool.h"

/* What a command will do with its one pool, which lets it start sooner. All of it is optional. */
typedef struct
{
  const char *sandbox;       /* the only one that it will use */
  guint streams;             /* how many it will have open to that one */
  gboolean makes_throw_away; /* it begins with a create, under a random name */
} DfsIntent;

typedef struct
{
  const char *config_file; /* nullable: the default places */
  const char *only;        /* nullable: load this pool alone, and fail if there is none such */
  DfsIntent intent;
  gboolean nocheck;      /* serve a pool although it lacks a requirement */
  gboolean private_only; /* trust=private */
  DfsPoolOptions pool;
} DfsPoolsOptions;

typedef struct DfsPools DfsPools;

/**
 * dfs_pools_new:
 *
 * Copies @options, loads the configuration and checks all pools side by side, for a few seconds at
 * most. The error names all that is missing, a line each. With a cache, it also takes up the
 * journals of an earlier mount, so hold the state directory's lock. It starts threads: fork first.
 */
DfsPools *dfs_pools_new (const DfsPoolsOptions *options, GError **error);

/* Blocks as dfs_pools_new() does, and changes nothing if it fails, which it reports. Unchanged
 * pools stay the same objects. Any other first sends what was pending at the call, and must
 * succeed in that unless it lacks a requirement. Its journals pass to its successor. */
gboolean dfs_pools_reload (DfsPools *self, GError **error);

/* Makes every dfs_sandbox_run() fail and leave its job running in the sandbox. Never waits. At
 * unmount, call it before cancelling requests, which would end the jobs. */
void dfs_pools_detach_jobs (DfsPools *self);
/* Sends what is pending for up to retry_timeout, then closes every pool.
 * Returns %FALSE if changes stay in the journal. */
gboolean dfs_pools_shutdown (DfsPools *self);
/* Shuts down first, if that has not been done. */
void dfs_pools_free (DfsPools *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPools, dfs_pools_free)

/* These never wait. */

/* Returns: (transfer full) (element-type DfsPool): in the configuration's order */
GPtrArray *dfs_pools_list (DfsPools *self);
/* Returns: (transfer full): or %DFS_ERROR_NOT_FOUND, which names the pools that there are */
DfsPool *dfs_pools_lookup (DfsPools *self, const char *name, GError **error);
/**
 * dfs_pools_describe_stats:
 *
 * Returns: (transfer full): the stats file: {"POOL": {"requests", "retries", "bytes_sent",
 *   "bytes_received", "cache_hits", "cache_misses", "pending_bytes", "pending_changes",
 *   "refused_changes", "stranded_changes", "cache_timeout"}}
 */
json_object *dfs_pools_describe_stats (DfsPools *self);
