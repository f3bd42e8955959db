/* The gate for our own commands to one sandbox. It waits until the sandbox's lifecycle admits
 * them, shares the quota, retries, and fails fast when the sandbox is down. Thread-safe. */
#pragma once

#include "gate/waker.h"
#include "provider/lib/limiter.h"
#include "provider/lib/retry.h"

#define DFS_STILL_RUNNING "dfs-still-running"

typedef enum
{
  DFS_DELIVERY_ACTIVE,  /* counts as use: resets the idle timer, and resumes an idle sandbox */
  DFS_DELIVERY_PASSIVE, /* does neither, and fails with %DFS_ERROR_PAUSED if the sandbox is idle */
} DfsDeliveryMode;

/* How to send one request, which must be safe to repeat. */
typedef struct
{
  DfsDeliveryMode mode; /* a prefetch is always passive */
  DfsPriority priority;
  guint duration;     /* seconds for which the script means to stay silent, as a long poll does */
  gboolean uncertain; /* out, and never cleared: an attempt with no answer may have run */
  /* Nullable. Sent when an exec has been silent for too long. If it prints %DFS_STILL_RUNNING, the
   * exec is slow and has not stalled. */
  const char *liveness_script;
  DfsRetry *retry; /* of the call that the request is part of, or %NULL if it is a whole call */
} DfsDelivery;

typedef struct DfsGate DfsGate;

DfsGate *dfs_gate_ref (DfsGate *self);
void dfs_gate_unref (DfsGate *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsGate, dfs_gate_unref)

DfsProvider *dfs_gate_get_provider (DfsGate *self);
const char *dfs_gate_get_name (DfsGate *self);
/* Returns %NULL until the provider has given one, which is before any command succeeds. */
char *dfs_gate_dup_id (DfsGate *self);

/* Never waits. Fails, as a command would, if the sandbox is known to be paused, failed or gone. */
gboolean dfs_gate_check_state (DfsGate *self, GError **error);

/* Whether so little of the minute's quota is left that optional requests should be skipped. */
gboolean dfs_gate_quota_is_short (DfsGate *self);

/**
 * dfs_gate_exec:
 *
 * Waits for a sandbox that is starting or resuming, then for quota, and retries until the
 * call's deadline. Failures of the sandbox or the provider go to dfs_report(). The script may run
 * for as long as the provider allows.
 *
 * Returns: (transfer full): the script's output; or %NULL with a final code, or with
 *   %DFS_ERROR_REPLY_TOO_BIG or %DFS_ERROR_TIMED_OUT, which are not retried
 */
GBytes *dfs_gate_exec (DfsGate *self, const char *script, gboolean in_workdir,
                       DfsDelivery *delivery, GCancellable *cancellable, GError **error);

/* Makes one attempt, as an adapter's exec does. @request has no script. */
typedef GBytes *(*DfsCarryFunc) (const char *id, const DfsExecRequest *request, gpointer data,
                                 GCancellable *cancellable, GError **error);

/* Likewise, for a command that @carry takes to the sandbox. */
GBytes *dfs_gate_carry (DfsGate *self, DfsCarryFunc carry, gpointer data, DfsDelivery *delivery,
                        GCancellable *cancellable, GError **error);

/* Likewise; only with %DFS_CAN_TRANSFER. */
gboolean dfs_gate_upload (DfsGate *self, const char *path, GBytes *data, DfsDelivery *delivery,
                          GCancellable *cancellable, GError **error);
GBytes *dfs_gate_download (DfsGate *self, const char *path, gsize max_size, DfsDelivery *delivery,
                           GCancellable *cancellable, GError **error);

/* The rest is for the pool. */

/* For what lasts longer than a command; see dfs_waker_begin_use(). */
gboolean dfs_gate_begin_use (DfsGate *self, DfsUse *out_use, GCancellable *cancellable,
                             GError **error);
/* Returns: (transfer none) */
DfsWaker *dfs_gate_get_waker (DfsGate *self);

/* Returns: (transfer full): the limiter of @provider's gates; hold it to keep its count */
DfsLimiter *dfs_gate_ref_limiter (DfsProvider *provider);

/* Makes the lifecycle too, which calls @gone. */
DfsGate *dfs_gate_new (DfsProvider *provider, const DfsSandboxInfo *info, DfsGoneFunc gone,
                       gpointer data);
/* Makes all commands fail, including running ones, and stops the lifecycle's callbacks. */
void dfs_gate_close (DfsGate *self);

/* Returns: (transfer none) */
DfsLifecycle *dfs_gate_get_lifecycle (DfsGate *self);

/* Waits until a sandbox that is starting or resuming has done so, and fails unless it runs. */
gboolean dfs_gate_wait_running (DfsGate *self, GCancellable *cancellable, GError **error);
/* Waits until no request is running, for at most 5 s, since a stalled one may never end. */
gboolean dfs_gate_drain (DfsGate *self, GCancellable *cancellable, GError **error);
/* Sends an empty command until one is answered, for our own create or resume. */
gboolean dfs_gate_ping (DfsGate *self, GCancellable *cancellable, GError **error);
