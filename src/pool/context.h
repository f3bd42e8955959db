/* What a pool's parts and its sandboxes all work with. No field changes once the pool is made. */
#pragma once

#include "cache/cache.h"
#include "pool/attachments.h"
#include "pool/fetcher.h"

typedef struct DfsPool DfsPool;
typedef struct DfsSandbox DfsSandbox;
typedef struct DfsPoolContext DfsPoolContext;
typedef struct DfsPoolParts DfsPoolParts;

struct DfsPoolContext
{
  DfsProvider *provider;
  const DfsAdapter *adapter;
  const char *name;
  DfsCacheOptions *cache_options; /* NULL for the companion command */
  DfsFetcher *sandbox_list;
  DfsTaskGroup *tasks;          /* cancelled at once when the pool closes */
  DfsTaskGroup *graceful_tasks; /* given a little time to finish */
  GCancellable *detach_jobs;    /* fires when jobs are to be left running */
  GCancellable *closing;
  const DfsPoolParts *parts; /* for operations, which are given only a sandbox */

  /* A sandbox may outlive its place in the pool, and keeps the pool alive with these. */
  DfsPool *pool;
  DfsPool *(*ref_pool) (DfsPool *pool);
  void (*unref_pool) (DfsPool *pool);
  /* Makes the timer look again, after an expiry may have changed. Call it with no lock held. */
  void (*wake_timer) (DfsPool *pool);
  /* The operations that the parts below operations/ start. */
  gboolean (*resume_idle) (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);
  gboolean (*drop_inherited) (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);
  void (*finish_restores) (const DfsPoolContext *self, GPtrArray *infos, GCancellable *cancellable);
};

/* Lists @failure in errors, unless the caller brought it about. Hands it on and returns %FALSE. */
gboolean dfs_context_fail (const DfsPoolContext *self, const char *sandbox, GError **failure,
                           GError **error);
/* Says that the pool was unmounted or reloaded, and returns %FALSE. */
gboolean dfs_context_fail_closed (const DfsPoolContext *self, GError **error);
gboolean dfs_context_can (const DfsPoolContext *self, DfsCapability capability);
/* @verb: what the adapter cannot do without @capability */
gboolean dfs_context_require (const DfsPoolContext *self, DfsCapability capability,
                              const char *verb, GError **error);

/* Whether the provider may well do later what it has just failed to do. */
gboolean dfs_is_outage (const GError *failure);

/* For a sandbox or a snapshot. */
gboolean dfs_check_name (const char *name, GError **error);
