/* The JSON of info, .info, stats and snapshots. */
#include "base/linked-cancellable.h"
#include "pool/parts.h"
#include "pool/pool.h"
#include "pool/roster/losses.h"
#include "pool/sandbox/egress.h"
#include "pool/sandbox/own-network.h"
#include "pool/sandbox/reverses.h"
#include "pool/started-jobs.h"

#define INFO_TIMEOUT DFS_SECONDS (3)

static void
set_limit (json_object *limits, const char *key, guint64 value)
{
  json_object_object_add (limits, key, value != 0 ? json_object_new_uint64 (value) : NULL);
}

json_object *
dfs_pool_describe (DfsPool *self)
{
  static const struct
  {
    const char *name;
    DfsCapability flag;
  } capabilities[] = {
    { "pause", DFS_CAN_PAUSE },       { "snapshot", DFS_CAN_SNAPSHOT },
    { "fork", DFS_CAN_FORK },         { "move_ttl", DFS_CAN_MOVE_TTL },
    { "template", DFS_CAN_TEMPLATE }, { "egress", DFS_CAN_LIMIT_EGRESS },
    { "isolation", DFS_CAN_ISOLATE }, { "expiry", DFS_CAN_EXPIRE },
    { "transfer", DFS_CAN_TRANSFER }, { "stream", DFS_CAN_STREAM },
    { "attach", DFS_CAN_ATTACH },
  };
  const DfsProvider *provider = dfs_pool_get_provider (self);
  const DfsPoolConfig *config = provider->config;
  json_object *info = json_object_new_object ();
  dfs_json_set_string (info, "name", config->name);
  dfs_json_set_string (info, "adapter", provider->adapter->name);
  dfs_json_set_string (info, "trust", config->trust == DFS_TRUST_PRIVATE ? "private" : "external");
  dfs_json_set_string (info, "installation", config->installation);
  dfs_json_set_string (info, "isolation", provider->isolation);
  dfs_json_set_string (info, "pause_keeps", provider->pause_keeps);
  dfs_json_set_string (info, "snapshot_kind", provider->snapshot_kind);

  json_object *can = dfs_json_add_object (info, "capabilities");
  for (gsize i = 0; i < G_N_ELEMENTS (capabilities); i++)
    dfs_json_set_bool (can, capabilities[i].name,
                       (provider->capabilities & capabilities[i].flag) != 0);
  /* A forward needs nothing of the adapter. */
  dfs_json_set_bool (can, "ports", TRUE);

  json_object *limits = dfs_json_add_object (info, "limits");
  set_limit (limits, "command_bytes", provider->command_bytes);
  set_limit (limits, "reply_bytes", provider->reply_bytes);
  set_limit (limits, "command_seconds", provider->command_seconds);
  set_limit (limits, "requests_per_minute", provider->requests_per_minute);
  set_limit (limits, "max_concurrency", config->max_concurrency);
  set_limit (limits, "ttl", config->ttl);
  set_limit (
      limits, "idle_pause",
      dfs_context_can (dfs_pool_get_parts (self)->context, DFS_CAN_PAUSE) ? config->idle_pause : 0);
  set_limit (limits, "exec_timeout", config->exec_timeout);
  set_limit (limits, "kept_output_bytes", DFS_JOB_KEPT_BYTES);
  set_limit (limits, "kept_log_bytes", DFS_JOB_LOG_BYTES);
  json_object_object_add (info, "missing",
                          dfs_needs_describe_missing (dfs_pool_get_parts (self)->needs));
  return info;
}

static void
set_pending (json_object *object, const DfsCacheStatus *status)
{
  dfs_json_set_int (object, "pending_bytes", (gint64) status->pending_bytes);
  dfs_json_set_int (object, "pending_changes", status->pending_changes);
  dfs_json_set_int (object, "refused_changes", status->refused_changes);
}

json_object *
dfs_pool_describe_stats (DfsPool *self)
{
  DfsStats *counts = &dfs_pool_get_provider (self)->stats;
  json_object *stats = json_object_new_object ();
  dfs_json_set_int (stats, "requests", counts->requests);
  dfs_json_set_int (stats, "retries", counts->retries);
  dfs_json_set_int (stats, "bytes_sent", counts->bytes_sent);
  dfs_json_set_int (stats, "bytes_received", counts->bytes_received);
  dfs_json_set_int (stats, "stranded_changes", counts->stranded_changes);
  dfs_json_set_int (stats, "cache_hits", counts->cache_hits);
  dfs_json_set_int (stats, "cache_misses", counts->cache_misses);

  DfsCacheStatus status = dfs_pool_get_cache_status (self);
  set_pending (stats, &status);
  double timeout = (double) status.timeout / G_USEC_PER_SEC;
  char text[G_ASCII_DTOSTR_BUF_SIZE];
  g_ascii_formatd (text, sizeof text, "%g", timeout);
  json_object_object_add (stats, "cache_timeout", json_object_new_double_s (timeout, text));
  return stats;
}

json_object *
dfs_snapshot_describe (const DfsSnapshotInfo *info)
{
  json_object *snapshot = json_object_new_object ();
  dfs_json_set_string (snapshot, "name", info->name);
  dfs_json_set_string (snapshot, "id", info->id);
  dfs_json_set_string (snapshot, "source", info->source);
  dfs_json_set_string (snapshot, "kind", info->kind);
  dfs_json_set_time (snapshot, "created", info->created);
  dfs_json_set_time (snapshot, "expires", info->expires);
  return snapshot;
}

json_object *
dfs_pool_describe_snapshot (DfsPool *self, const char *name, GCancellable *cancellable,
                            GError **error)
{
  g_autoptr (DfsSnapshotInfo) info =
      dfs_snapshots_find (dfs_pool_get_parts (self)->snapshots, name, cancellable, error);
  return info != NULL ? dfs_snapshot_describe (info) : NULL;
}

void
dfs_started_describe (const DfsStarted *job, json_object *object)
{
  dfs_json_set_string (object, "name", job->name);
  dfs_json_set_string (object, "status", dfs_started_status_name (job));
  json_object_object_add (object, "exit_code",
                          job->status != DFS_STARTED_RUNNING ? json_object_new_int (job->exit_code)
                                                             : NULL);
  dfs_json_set_bool (object, "timed_out", job->timed_out);
  if (job->cut || job->first[DFS_STDOUT] > 0 || job->first[DFS_STDERR] > 0)
    dfs_json_set_bool (object, "truncated", TRUE);
}

static void
add_job (gpointer data, gpointer array)
{
  const DfsStarted *info = data;
  json_object *job = json_object_new_object ();
  dfs_json_set_string (job, "id", info->id);
  dfs_json_set_string (job, "command", info->command);
  dfs_json_set_time (job, "started", info->started);
  json_object_array_add (array, job);
}

/* A provider that does not answer soon leaves the network unknown. */
static gboolean
learn_network (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (cancellable == DFS_NO_WAIT)
    return dfs_own_network_learn (self, cancellable, error);
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, INFO_TIMEOUT);
  dfs_own_network_learn (self, dfs_linked_cancellable_get (stop), NULL);
  return !g_cancellable_set_error_if_cancelled (cancellable, error);
}

json_object *
dfs_sandbox_describe (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (self);
  /* An outage does not fail this: it is when people most want to see what is pending. */
  g_autoptr (GError) failure = NULL;
  gboolean fresh =
      dfs_lifecycle_get_standing (lifecycle).pinned
      || dfs_fetcher_ensure (context->sandbox_list, INFO_TIMEOUT, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  if (fresh && !learn_network (self, cancellable, error))
    return NULL;
  g_autoptr (GPtrArray) jobs =
      dfs_jobs_list_execs (dfs_sandbox_get_jobs (self), fresh, cancellable, error);
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (self);
  if (jobs == NULL || (info->state == DFS_STATE_GONE && !dfs_lifecycle_check (lifecycle, error)))
    return NULL;

  const DfsProvider *provider = context->provider;
  g_autoptr (DfsProbe) probe = dfs_remote_peek_probe (dfs_sandbox_get_remote (self));
  const DfsAttachment *attachment = dfs_sandbox_get_attachment (self);
  const char *root =
      attachment != NULL && attachment->root != NULL ? attachment->root : provider->config->root;
  json_object *object = json_object_new_object ();
  dfs_json_set_string (object, "name", info->name);
  dfs_json_set_string (object, "pool", provider->config->name);
  dfs_json_set_string (object, "adapter", provider->adapter->name);
  dfs_json_set_string (object, "id", info->id);
  dfs_json_set_bool (object, "attached", attachment != NULL);
  dfs_json_set_string (object, "state", dfs_state_name (info->state));
  dfs_json_set_string (object, "reason", info->reason);
  json_object_object_add (object, "last_stop", dfs_losses_describe_stop (info));
  dfs_json_set_bool (object, "stale", !fresh);
  dfs_json_set_string (object, "template", info->template);
  json_object_object_add (object, "from", dfs_sandbox_load (self, DFS_MEMBER_ORIGIN));
  dfs_json_set_time (object, "created", info->created);
  dfs_json_set_time (object, "expires", info->expires);
  dfs_json_set_string (object, "root", probe != NULL ? probe->root : root);
  dfs_json_set_string (object, "isolation", dfs_pool_get_isolation (context->pool, info->name));
  dfs_json_set_bool (object, "trust_git", dfs_sandbox_trusts_git (self));
  dfs_egress_describe (self, object);
  DfsCacheStatus status = dfs_sandbox_get_cache_status (self);
  set_pending (object, &status);
  g_ptr_array_foreach (jobs, add_job, dfs_json_add_array (object, "jobs"));
  dfs_listeners_describe (dfs_sandbox_get_listeners (self),
                          dfs_json_add_array (object, "forwards"));
  json_object_object_add (object, "reverses", dfs_reverses_load (self));
  return object;
}
