/* One pool: its sandboxes and snapshots by name. The rules of sandbox.h hold here too. */
#pragma once

#include "pool/network-options.h"
#include "pool/sandbox.h"

typedef struct
{
  const char *state_dir; /* nullable: the default */
  gint64 retry_timeout;  /* microseconds; 0 is the default, 60 s */
  /* %NULL for the companion command, which caches no files, touches no journal and deletes
   * nothing at a TTL. Its state_dir is taken from above. */
  const DfsCacheOptions *cache;
  gboolean candidate; /* for a reload: it can be checked, but has no effect until it is activated */
} DfsPoolOptions;

/* Copies @options and sends nothing. Fails for a bad key or value, not for a missing one. */
DfsPool *dfs_pool_new (DfsPoolConfig *config, const DfsPoolOptions *options, GError **error);
DfsPool *dfs_pool_ref (DfsPool *self);
void dfs_pool_unref (DfsPool *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPool, dfs_pool_unref)

/* Acts on idlePause from now on. The pool of a mount does so by itself. */
gboolean dfs_pool_pause_idle (DfsPool *self, GError **error);

/* Required before the last unref, unless a #DfsPools owns the pool. Deletes nothing, lets jobs run
 * on in their sandboxes, and waits for the pool's own threads. */
void dfs_pool_close (DfsPool *self);

const char *dfs_pool_get_name (DfsPool *self);
/* For its config, capabilities and limits. */
DfsProvider *dfs_pool_get_provider (DfsPool *self);

/* One sentence on what keeps a sandbox from its host. @name, which is nullable, need not exist. */
const char *dfs_pool_get_isolation (DfsPool *self, const char *name);

/**
 * dfs_pool_check:
 * @timeout: how long to wait for the provider to list the sandboxes, which tries the credentials
 * @out_unreachable: (nullable): set if the provider gave no verdict; no requirement says that
 *
 * Returns: (transfer full) (element-type DfsRequirement): every requirement, met or not
 */
GPtrArray *dfs_pool_check (DfsPool *self, gint64 timeout, GError **out_unreachable);

/* Returns: (transfer full): the .info file */
json_object *dfs_pool_describe (DfsPool *self);
/* Returns: (transfer full): its member of the stats file */
json_object *dfs_pool_describe_stats (DfsPool *self);

/* Returns: (transfer full) (element-type DfsSandbox): sorted by name, and at most 5 s old */
GPtrArray *dfs_pool_list (DfsPool *self, GCancellable *cancellable, GError **error);
/* Returns: (transfer full): a known name at once; for others it asks the 5 s list */
DfsSandbox *dfs_pool_lookup (DfsPool *self, const char *name, GCancellable *cancellable,
                             GError **error);
/* Lists the sandboxes again, and forgets the snapshots. */
gboolean dfs_pool_refresh (DfsPool *self, GCancellable *cancellable, GError **error);

typedef struct
{
  const char *name;
  const char *from;     /* nullable: a snapshot's name */
  const char *template; /* nullable */
  guint ttl;            /* 0 is the pool's */
  GHashTable *env;      /* nullable: name to value */
  gboolean throw_away;  /* as in #DfsCreateRequest */

  const DfsNetworkOptions *network; /* nullable */
} DfsCreateOptions;

/* Returns: (transfer full): once the provider has accepted; see dfs_sandbox_wait_ready().
 * Cancelling deletes what was made, in the background; dfs_pool_close() waits for that. */
DfsSandbox *dfs_pool_create (DfsPool *self, const DfsCreateOptions *options,
                             GCancellable *cancellable, GError **error);

/**
 * dfs_pool_attach:
 * @given: what the provider calls a sandbox that something else made
 * @root: (nullable): what files/ shows, in place of the pool's root
 *
 * Returns: (transfer full): that sandbox as @name, which later pools of this name have too
 */
DfsSandbox *dfs_pool_attach (DfsPool *self, const char *name, const char *given, const char *root,
                             GCancellable *cancellable, GError **error);
/* Returns: (transfer full) (element-type DfsSandboxInfo): what could be attached and is not */
GPtrArray *dfs_pool_list_foreign (DfsPool *self, GCancellable *cancellable, GError **error);

/* Returns: (transfer full) (element-type DfsSnapshotInfo): empty if the adapter has none */
GPtrArray *dfs_pool_list_snapshots (DfsPool *self, GCancellable *cancellable, GError **error);
/* Returns: (transfer full): the snapshot's file */
json_object *dfs_snapshot_describe (const DfsSnapshotInfo *info);
/* Likewise, or %DFS_ERROR_NOT_FOUND. */
json_object *dfs_pool_describe_snapshot (DfsPool *self, const char *name, GCancellable *cancellable,
                                         GError **error);
gboolean dfs_pool_delete_snapshot (DfsPool *self, const char *name, GCancellable *cancellable,
                                   GError **error);
