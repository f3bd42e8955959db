/* Puts a pool together from its parts, and takes it apart. */
#include "pool/pool.h"

#include "base/backoff.h"
#include "pool/audit/log.h"
#include "pool/migrate.h"
#include "pool/operations/idle.h"
#include "pool/operations/operation.h"
#include "pool/roster/attach.h"
#include "pool/roster/list.h"
#include "pool/roster/losses.h"
#include "pool/sandbox/grants.h"
#include "pool/sandbox/network.h"

#define DEFAULT_RETRY_TIMEOUT DFS_SECONDS (60)
#define GARBAGE_TIMEOUT DFS_SECONDS (3)
#define LONGEST_LIST_DELAY DFS_SECONDS (300)
#define GRACE_PERIOD DFS_SECONDS (10)

struct DfsPool
{
  DfsPoolContext context;
  DfsPoolParts parts;
  DfsLimiter *limiter; /* held so that the quota's count outlives each sandbox */
  atomic_bool active;

  GMutex lock; /* for all that follows; each part has its own */
  GCond handed_over;
  gboolean handing_over;
  DfsPool *successor; /* nullable: what a reload has put in its place */
};

static void
wake_timer (DfsPool *self)
{
  dfs_expiry_wake (self->parts.expiry);
}

static void
note_stop (const DfsSandboxInfo *info, gpointer roster)
{
  g_autoptr (DfsSandbox) sandbox = dfs_roster_find_by_id (roster, info->id);
  if (sandbox != NULL)
    dfs_losses_note_stop (sandbox, info);
}

/* A candidate only tests its access to the provider. It adopts no sandbox and tidies no state. */
static gboolean
fetch_list (gpointer data, GCancellable *cancellable, GError **error)
{
  DfsPool *self = data;
  if (self->active)
    return dfs_list_fetch (self->parts.roster, cancellable, error);
  g_autoptr (GError) failure = NULL;
  g_autoptr (GPtrArray) infos =
      self->context.adapter->list (self->context.provider, cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    failure->code = DFS_ERROR_CONFIG;
  return infos != NULL || dfs_propagate (error, &failure);
}

static DfsPool *
assemble (DfsProvider *provider)
{
  DfsPool *self = g_atomic_rc_box_new0 (DfsPool);
  DfsPoolContext *context = &self->context;
  *context = (DfsPoolContext){ .provider = provider,
                               .adapter = provider->adapter,
                               .name = provider->config->name,
                               .tasks = dfs_task_group_new (),
                               .graceful_tasks = dfs_task_group_new (),
                               .detach_jobs = g_cancellable_new (),
                               .closing = g_cancellable_new (),
                               .parts = &self->parts,
                               .pool = self,
                               .ref_pool = dfs_pool_ref,
                               .unref_pool = dfs_pool_unref,
                               .wake_timer = wake_timer,
                               .resume_idle = dfs_idle_resume,
                               .drop_inherited = dfs_drop_inherited,
                               .finish_restores = dfs_finish_restores };
  DfsPoolParts *parts = &self->parts;
  parts->context = context;
  parts->roster = dfs_roster_new (context);
  provider->on_stop = note_stop;
  provider->on_stop_data = parts->roster;
  parts->snapshots = dfs_snapshots_new (context);
  parts->expiry = dfs_expiry_new (parts->roster, parts->snapshots);
  parts->leftovers = dfs_leftovers_new (parts->roster);
  parts->needs = dfs_needs_new (context);
  context->sandbox_list = dfs_fetcher_new (context->tasks, fetch_list, self);
  g_mutex_init (&self->lock);
  g_cond_init (&self->handed_over);
  return self;
}

DfsPool *
dfs_pool_new (DfsPoolConfig *config, const DfsPoolOptions *options, GError **error)
{
  g_autofree char *state_dir =
      options->state_dir != NULL ? g_strdup (options->state_dir) : dfs_config_default_state_dir ();
  DfsProviderOptions provider_options = {
    state_dir,
    options->retry_timeout != 0 ? options->retry_timeout : DEFAULT_RETRY_TIMEOUT,
  };
  g_autoptr (DfsProvider) provider = dfs_provider_new (config, &provider_options, error);
  if (provider == NULL || !dfs_grants_check_pool (provider, error))
    return NULL;

  g_autoptr (DfsPool) self = assemble (dfs_provider_ref (provider));
  if (options->cache != NULL)
    {
      self->context.cache_options = g_memdup2 (options->cache, sizeof *options->cache);
      self->context.cache_options->state_dir = provider->state_dir;
    }
  if (options->candidate || dfs_pool_activate (self, error))
    return g_steal_pointer (&self);
  dfs_pool_close (self);
  return NULL;
}

/* A list has the mount serve the tunnels of the sandboxes that it finds. */
static void
list_for_tunnels (gpointer data, GCancellable *cancellable)
{
  const DfsPoolContext *context = data;
  for (guint failures = 1;
       !dfs_fetcher_ensure (context->sandbox_list, DFS_FOREVER, cancellable, NULL); failures++)
    if (!dfs_sleep (dfs_backoff (failures, DFS_SECONDS (1), LONGEST_LIST_DELAY), cancellable, NULL))
      return;
}

static gboolean
serve_tunnels (DfsPoolContext *context, GError **error)
{
  g_autoptr (GPtrArray) records = dfs_sandbox_records_read (context->provider);
  for (guint i = 0; i < records->len; i++)
    if (dfs_record_has_tunnel (records->pdata[i]))
      return dfs_task_group_spawn (context->tasks, list_for_tunnels, context, error);
  return TRUE;
}

gboolean
dfs_pool_activate (DfsPool *self, GError **error)
{
  self->limiter = dfs_gate_ref_limiter (self->context.provider);
  dfs_migrate_pool (self->context.provider);
  self->active = TRUE;
  dfs_fetcher_expire (self->context.sandbox_list);
  return self->context.cache_options == NULL
         || (dfs_expiry_start (self->parts.expiry, error) && dfs_pool_pause_idle (self, error)
             && serve_tunnels (&self->context, error));
}

gboolean
dfs_pool_pause_idle (DfsPool *self, GError **error)
{
  return dfs_idle_start (self->parts.roster, error);
}

DfsPool *
dfs_pool_ref (DfsPool *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
pool_clear (gpointer data)
{
  DfsPool *self = data;
  dfs_task_group_free (self->context.tasks);
  dfs_task_group_free (self->context.graceful_tasks);
  dfs_needs_free (self->parts.needs);
  dfs_leftovers_free (self->parts.leftovers);
  dfs_expiry_free (self->parts.expiry);
  dfs_snapshots_free (self->parts.snapshots);
  dfs_roster_free (self->parts.roster);
  dfs_fetcher_free (self->context.sandbox_list);
  g_object_unref (self->context.detach_jobs);
  g_object_unref (self->context.closing);
  g_free (self->context.cache_options);
  g_clear_pointer (&self->limiter, dfs_limiter_unref);
  dfs_provider_unref (self->context.provider);
  g_clear_pointer (&self->successor, dfs_pool_unref);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->handed_over);
}

void
dfs_pool_unref (DfsPool *self)
{
  g_atomic_rc_box_release_full (self, pool_clear);
}

/* The output of the last commands waits in each sandbox for a later request to remove it. */
static void
collect_garbage (gpointer data, GCancellable *cancellable)
{
  g_autoptr (DfsSandbox) sandbox = data;
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, GARBAGE_TIMEOUT);
  dfs_remote_collect_garbage (dfs_sandbox_get_remote (sandbox), dfs_linked_cancellable_get (stop));
}

static void
collect_all_garbage (DfsPool *self)
{
  g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (self->parts.roster);
  for (guint i = 0; i < sandboxes->len; i++)
    {
      DfsSandbox *sandbox = sandboxes->pdata[i];
      if (dfs_transport_has_garbage (dfs_remote_get_transport (dfs_sandbox_get_remote (sandbox)))
          && dfs_sandbox_peek_state (sandbox) == DFS_STATE_RUNNING
          && !dfs_task_group_spawn (self->context.graceful_tasks, collect_garbage,
                                    dfs_sandbox_ref (sandbox), NULL))
        dfs_sandbox_unref (sandbox);
    }
}

void
dfs_pool_close (DfsPool *self)
{
  const DfsPoolContext *context = &self->context;
  g_cancellable_cancel (context->detach_jobs);
  g_cancellable_cancel (context->closing);
  dfs_task_group_finish (context->tasks, 0);
  collect_all_garbage (self);
  dfs_task_group_finish (context->graceful_tasks,
                         MIN (context->provider->retry_timeout, GRACE_PERIOD));

  g_autoptr (GPtrArray) unsent = dfs_roster_close (self->parts.roster);
  for (guint i = 0; i < unsent->len; i++)
    dfs_leftovers_note (self->parts.leftovers, unsent->pdata[i]);
}

const char *
dfs_pool_get_name (DfsPool *self)
{
  return self->context.name;
}

DfsProvider *
dfs_pool_get_provider (DfsPool *self)
{
  return self->context.provider;
}

const char *
dfs_pool_get_isolation (DfsPool *self, const char *name)
{
  const DfsPoolContext *context = &self->context;
  if (name != NULL && dfs_context_can (context, DFS_CAN_ISOLATE)
      && dfs_attachments_have_name (context->provider, name))
    return "Something else made this sandbox, and chose what it can reach.";
  return context->provider->isolation;
}

const DfsPoolParts *
dfs_pool_get_parts (DfsPool *self)
{
  return &self->parts;
}

GPtrArray *
dfs_pool_check (DfsPool *self, gint64 timeout, GError **out_unreachable)
{
  return dfs_needs_check (self->parts.needs, timeout, out_unreachable);
}

DfsCacheStatus
dfs_pool_get_cache_status (DfsPool *self)
{
  const DfsCacheOptions *options = self->context.cache_options;
  DfsCacheStatus sum = { .timeout = options != NULL ? options->timeout : 0 };
  g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (self->parts.roster);
  for (guint i = 0; i < sandboxes->len; i++)
    {
      DfsCacheStatus status = dfs_sandbox_get_cache_status (sandboxes->pdata[i]);
      sum.pending_bytes += status.pending_bytes;
      sum.pending_changes += status.pending_changes;
      sum.refused_changes += status.refused_changes;
      sum.timeout = MAX (sum.timeout, status.timeout);
    }
  /* A journal that waits for the provider holds at least one change. */
  sum.pending_changes += dfs_leftovers_count (self->parts.leftovers);
  return sum;
}

void
dfs_pool_begin_handover (DfsPool *self)
{
  DFS_LOCK (&self->lock);
  self->handing_over = TRUE;
}

void
dfs_pool_end_handover (DfsPool *self, DfsPool *successor)
{
  DFS_LOCK (&self->lock);
  g_assert (self->handing_over && self->successor == NULL);
  self->handing_over = FALSE;
  self->successor = successor != NULL ? dfs_pool_ref (successor) : NULL;
  g_cond_broadcast (&self->handed_over);
}

gboolean
dfs_pool_follow_handovers (DfsPool **inout_pool, GCancellable *cancellable, GError **error)
{
  for (DfsPool *self = *inout_pool; self != NULL; self = self->successor)
    {
      DFS_LOCK (&self->lock);
      while (self->handing_over)
        if (!dfs_cond_wait (&self->handed_over, &self->lock, DFS_FOREVER, cancellable, error))
          return FALSE;
      *inout_pool = self;
      if (self->successor == NULL)
        break;
    }
  return TRUE;
}

static int
compare_names (gconstpointer a, gconstpointer b)
{
  return strcmp (dfs_sandbox_get_name (*(DfsSandbox *const *) a),
                 dfs_sandbox_get_name (*(DfsSandbox *const *) b));
}

GPtrArray *
dfs_pool_list (DfsPool *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, error)
      || !dfs_fetcher_ensure (self->context.sandbox_list, DFS_FOREVER, cancellable, error))
    return NULL;
  GPtrArray *sandboxes = dfs_roster_peek (self->parts.roster);
  g_ptr_array_sort (sandboxes, compare_names);
  return sandboxes;
}

DfsSandbox *
dfs_pool_lookup (DfsPool *self, const char *name, GCancellable *cancellable, GError **error)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, error))
    return NULL;
  DfsSandbox *sandbox = dfs_roster_find (self->parts.roster, name);
  if (sandbox == NULL && dfs_name_is_valid (name))
    {
      dfs_list_expect (&self->context, name);
      if (!dfs_fetcher_ensure (self->context.sandbox_list, DFS_FOREVER, cancellable, error))
        return NULL;
      sandbox = dfs_roster_find (self->parts.roster, name);
    }
  if (sandbox == NULL)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "Pool %s has no sandbox '%.100s'",
              dfs_pool_get_name (self), name);
  return sandbox;
}

gboolean
dfs_pool_refresh (DfsPool *self, GCancellable *cancellable, GError **error)
{
  dfs_snapshots_expire (self->parts.snapshots);
  dfs_fetcher_expire (self->context.sandbox_list);
  return dfs_fetcher_ensure (self->context.sandbox_list, DFS_FOREVER, cancellable, error);
}

DfsSandbox *
dfs_pool_create (DfsPool *self, const DfsCreateOptions *options, GCancellable *cancellable,
                 GError **error)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, error))
    return NULL;
  return dfs_create_sandbox (&self->parts, options, NULL, cancellable, error);
}

static void
audit (DfsPool *self, const char *sandbox, const char *event, const char *key, const char *value)
{
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, key, value);
  dfs_audit (dfs_pool_get_provider (self), sandbox, DFS_AUDIT_ACTIONS, event, members, NULL);
}

DfsSandbox *
dfs_pool_attach (DfsPool *self, const char *name, const char *given, const char *root,
                 GCancellable *cancellable, GError **error)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, error))
    return NULL;
  DfsSandbox *sandbox = dfs_attach (self->parts.roster, name, given, root, cancellable, error);
  if (sandbox != NULL)
    audit (self, name, "attach", "to", given);
  return sandbox;
}

GPtrArray *
dfs_pool_list_foreign (DfsPool *self, GCancellable *cancellable, GError **error)
{
  return dfs_attach_list_others (self->parts.roster, cancellable, error);
}

GPtrArray *
dfs_pool_list_snapshots (DfsPool *self, GCancellable *cancellable, GError **error)
{
  return dfs_snapshots_list (self->parts.snapshots, cancellable, error);
}

gboolean
dfs_pool_delete_snapshot (DfsPool *self, const char *name, GCancellable *cancellable,
                          GError **error)
{
  if (!dfs_snapshots_delete (self->parts.snapshots, name, cancellable, error))
    return FALSE;
  audit (self, NULL, "delete-snapshot", "name", name);
  return TRUE;
}
