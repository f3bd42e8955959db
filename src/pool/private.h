/* What the files of this folder share. Locks nest in the order pool, sandbox, gate. */
#pragma once

#include "base/report.h"
#include "pool/fetcher.h"
#include "pool/pool.h"
#include "pool/ttls.h"
#include "shell/job/runner.h"

struct DfsPool
{
  DfsProvider *provider;
  const DfsAdapter *adapter;
  DfsLimiter *limiter;
  DfsTtls *ttls;
  DfsCacheOptions *cache_options; /* NULL for the companion command */
  DfsTaskGroup *tasks;            /* cancelled at once when the pool closes */
  DfsTaskGroup *chores;           /* given a little time to finish */
  GCancellable *detach_jobs;      /* fires when jobs are to be left running */
  GCancellable *closing;
  DfsFetcher *sandbox_fetcher;
  DfsFetcher *snapshot_fetcher;

  GMutex lock; /* for all that follows */
  GCond changed;
  gboolean closed;
  GHashTable *sandboxes; /* name to DfsSandbox */
  GHashTable *snapshots; /* name to DfsSnapshotEntry */
  GHashTable *deleted;   /* id to the time of its deletion: a lagging list may still show it */
  json_object *missing;  /* nullable: what the last check found lacking, with no network */
  GPtrArray *leftovers;  /* journals with no cache: not yet taken up, or closed with the pool */
};

typedef struct
{
  DfsSnapshotInfo *info; /* NULL while we make it */
  gint64 made;           /* the monotonic time at which we made it, or 0 */
  gboolean warned;
} DfsSnapshotEntry;

struct DfsSandbox
{
  DfsPool *pool;
  DfsGate *gate; /* holds the state */
  DfsRemote *remote;
  DfsRunner *runner;
  guint64 serial;

  /* Under the pool's lock. */
  gint64 warned_expiry; /* the expiry that errors has warned of */
  gint64 next_deletion; /* no attempt before this Unix time */
  gint64 spared_expiry; /* an expiry that is not ours to enforce */

  GMutex lock; /* for all that follows */
  GCond changed;
  DfsCache *cache; /* nullable */
  gboolean closed;
  gboolean deleting;
  gboolean busy; /* with a pause, a resume, a snapshot or a fork: they take turns */
  gboolean pausing;

  gboolean starting; /* our create is under way */
  gboolean accepted;
  gboolean abandoned; /* its caller gave up before the provider had accepted */
  GError *start_failure;

  GPtrArray *jobs; /* of DfsJob: under way through this mount */
  DfsJob *last_job;
  GPtrArray *other_jobs; /* of DfsJobInfo; NULL until the sandbox has been asked */
  gint64 next_job_list;
};

/* pool.c */

/* Lists @failure in errors, unless the caller brought it about. Hands it on and returns %FALSE. */
gboolean dfs_pool_fail (DfsPool *self, const char *sandbox, GError **failure, GError **error);
gboolean dfs_pool_require (DfsPool *self, DfsCapability capability, const char *verb,
                           GError **error);
gboolean dfs_check_name (const char *name, GError **error);
/* Returns: (transfer full) (element-type DfsSandbox): as last known, without those that are gone */
GPtrArray *dfs_pool_peek (DfsPool *self);
/* These need the lock. */
void dfs_pool_note_deleted (DfsPool *self, const char *id);
DfsSandbox *dfs_pool_add (DfsPool *self, const DfsSandboxInfo *info);
/* Takes a sandbox that is gone out of the pool, and closes it. */
void dfs_pool_retire (DfsPool *self, DfsSandbox *sandbox);
/* Wakes the timer, after an expiry may have changed. */
void dfs_pool_wake (DfsPool *self);

/* list.c */

gboolean dfs_pool_fetch_sandboxes (gpointer pool, GCancellable *cancellable, GError **error);
/* Returns: (transfer full): a sandbox that is gone comes in %DFS_STATE_GONE, not as an error */
DfsSandboxInfo *dfs_pool_ask (DfsPool *self, const char *id, GCancellable *cancellable,
                              GError **error);

/* snapshots.c */

void dfs_snapshot_entry_free (gpointer entry);
gboolean dfs_pool_fetch_snapshots (gpointer pool, GCancellable *cancellable, GError **error);
DfsSnapshotInfo *dfs_pool_find_snapshot (DfsPool *self, const char *name, GCancellable *cancellable,
                                         GError **error);
char *dfs_pool_make_snapshot (DfsPool *self, DfsSandbox *source, const char *name, guint ttl,
                              GCancellable *cancellable, GError **error);

/* create.c */

/* As dfs_pool_create(), or a fork of @source if that is not %NULL. */
DfsSandbox *dfs_pool_start (DfsPool *self, const DfsCreateOptions *options, DfsSandbox *source,
                            GCancellable *cancellable, GError **error);

/* expiry.c */

void dfs_pool_watch_expiry (gpointer pool, GCancellable *cancellable);

/* leftovers.c */

GPtrArray *dfs_leftovers_new (void);
/* Returns: (transfer none): the copy that it added */
DfsLeftover *dfs_leftovers_add (GPtrArray *leftovers, const DfsLeftover *leftover);
/* Takes this pool's out of @unclaimed, and replays or rescues each once the provider answers. */
void dfs_pool_take_leftovers (DfsPool *self, GPtrArray *unclaimed);
void dfs_pool_note_leftover (DfsPool *self, DfsSandbox *sandbox);
/* Adds the journals that a closed pool leaves behind to @unclaimed. */
void dfs_pool_return_leftovers (DfsPool *self, GPtrArray *unclaimed);

/* describe.c */

json_object *dfs_pool_describe_stats (DfsPool *self);
/* The sum over its sandboxes. */
DfsCacheStatus dfs_pool_get_cache_status (DfsPool *self);
gboolean dfs_pool_lacks_something (DfsPool *self);

/* sandbox.c */

DfsSandbox *dfs_sandbox_new (DfsPool *pool, const DfsSandboxInfo *info, DfsGoneFunc gone);
void dfs_sandbox_close (DfsSandbox *self);
/* Returns: (transfer full) (nullable): the cache, if one has been made */
DfsCache *dfs_sandbox_peek_cache (DfsSandbox *self);
DfsCacheStatus dfs_sandbox_get_cache_status (DfsSandbox *self);
void dfs_sandbox_expire_cache (DfsSandbox *self);
/* Waits for the end of our own create, and fails if that did. */
gboolean dfs_sandbox_wait_started (DfsSandbox *self, GCancellable *cancellable, GError **error);

/* lifecycle.c */

/* Deletes it at the provider. Pending changes are rescued unless it is being deleted by a user. */
gboolean dfs_sandbox_destroy (DfsSandbox *self, GCancellable *cancellable, GError **error);

/* exec.c */

/* Returns: (transfer full) (element-type DfsJobInfo). Fails only as @cancellable makes it. */
GPtrArray *dfs_sandbox_list_jobs (DfsSandbox *self, gboolean may_ask, GCancellable *cancellable,
                                  GError **error);
