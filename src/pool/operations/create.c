#include "pool/operations/create.h"

#include "base/report.h"
#include "pool/roster/stand-ins.h"

typedef struct
{
  const DfsPoolParts *pool;
  DfsSandbox *sandbox;
  char *source_id; /* nullable: what to fork */
  char *template;
  DfsSnapshotInfo *from;
  guint ttl;
  GHashTable *own_env; /* what the user gave; the pool's variables are set for each job anyway */
} Start;

static void
start_free (Start *self)
{
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
  g_clear_pointer (&self->from, dfs_snapshot_info_free);
  g_hash_table_unref (self->own_env);
  g_free (self->source_id);
  g_free (self->template);
  g_free (self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Start, start_free)

static void
note_accepted (const char *id, gpointer data)
{
  Start *start = data;
  if (id != NULL && start->ttl != 0)
    dfs_ttls_remember (start->pool->ttls, id, start->ttl);
  if (id != NULL && start->from != NULL)
    dfs_history_set_origin (start->pool->context->provider, id, start->from->name);
  dfs_lifecycle_note_accepted (dfs_sandbox_get_lifecycle (start->sandbox), id);
}

static gboolean
create_at_provider (Start *start, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = start->pool->context;
  g_autoptr (GHashTable) env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (env, context->provider->config->env);
  dfs_variables_add (env, start->own_env);
  DfsCreateRequest request = {
    .name = dfs_sandbox_get_name (start->sandbox),
    .template = start->template,
    .from = start->from,
    .ttl = start->ttl,
    .env = env,
    .accepted = note_accepted,
    .accepted_data = start,
  };
  g_autoptr (DfsSandboxInfo) info =
      start->source_id != NULL
          ? context->adapter->fork (context->provider, start->source_id, &request, cancellable,
                                    error)
          : context->adapter->create (context->provider, &request, cancellable, error);
  if (info == NULL)
    return FALSE;

  g_autofree char *early_id = dfs_sandbox_dup_id (start->sandbox);
  dfs_lifecycle_set_details (dfs_sandbox_get_lifecycle (start->sandbox), info);
  if (early_id == NULL)
    note_accepted (info->id, start);
  dfs_expiry_wake (start->pool->expiry);
  return TRUE;
}

static gboolean
prepare (Start *start, GCancellable *cancellable, GError **error)
{
  DfsSandbox *sandbox = start->sandbox;
  /* Closing the pool cancels the start, unless the user's variables have yet to be written. */
  gboolean has_env = g_hash_table_size (start->own_env) > 0;
  g_autoptr (DfsLinkedCancellable) stop = dfs_linked_cancellable_new (
      cancellable, has_env ? NULL : start->pool->context->closing, DFS_FOREVER);
  if (!dfs_gate_ping (dfs_sandbox_get_gate (sandbox), dfs_linked_cancellable_get (stop), error))
    return FALSE;
  dfs_lifecycle_note_answering (dfs_sandbox_get_lifecycle (sandbox));
  if (has_env)
    return dfs_runner_store_variables (dfs_jobs_get_runner (dfs_sandbox_get_jobs (sandbox)),
                                       start->own_env, cancellable, error);

  /* This saves the first use a request, and that use will tell of any failure. */
  G_GNUC_UNUSED g_autoptr (DfsProbe) probe =
      dfs_remote_probe (dfs_sandbox_get_remote (sandbox), dfs_linked_cancellable_get (stop), NULL);
  return TRUE;
}

static void
end_in_failure (Start *start, const GError *failure, GCancellable *cancellable)
{
  const DfsPoolParts *pool = start->pool;
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (start->sandbox);
  /* Only the pool's close cancels a create. Waiters must hear of that, not of a failed sandbox. */
  if (dfs_error_is_cancelled (failure))
    dfs_lifecycle_close (lifecycle);
  else if (dfs_lifecycle_get_state (lifecycle) != DFS_STATE_GONE)
    dfs_report (pool->context->name, dfs_sandbox_get_name (start->sandbox), failure);
  /* The name may be another mount's, or a request whose reply was lost may have made it. */
  dfs_fetcher_expire (pool->context->sandbox_list);
  if (dfs_lifecycle_end (lifecycle, failure) == DFS_STATE_GONE)
    dfs_roster_retire (pool->roster, start->sandbox);
  else if (dfs_lifecycle_get_standing (lifecycle).abandoned)
    dfs_roster_delete (pool->roster, start->sandbox, cancellable, NULL);
}

static void
run_start (gpointer data, GCancellable *cancellable)
{
  g_autoptr (Start) start = data;
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (start->sandbox);
  g_autoptr (GError) failure = NULL;
  if (create_at_provider (start, cancellable, &failure))
    {
      if (dfs_lifecycle_get_standing (lifecycle).abandoned)
        dfs_roster_delete (start->pool->roster, start->sandbox, cancellable, NULL);
      else
        prepare (start, cancellable, &failure);
    }
  if (failure != NULL)
    end_in_failure (start, failure, cancellable);
  else
    dfs_lifecycle_end (lifecycle, NULL);
}

static DfsSandbox *
reserve (const Start *start, const char *name, GError **error)
{
  g_autofree char *own_name = g_strdup (name);
  DfsSandboxInfo info = { .name = own_name,
                          .state = DFS_STATE_PROVISIONING,
                          .template = start->template,
                          .created = dfs_real_time () / G_USEC_PER_SEC };
  DfsSandbox *sandbox = dfs_roster_reserve (start->pool->roster, &info, error);
  if (sandbox != NULL)
    dfs_jobs_assume_no_others (dfs_sandbox_get_jobs (sandbox));
  return sandbox;
}

/* The adapter finds a name that is taken. We need the list only to count, or to learn that a
 * sandbox which we know of has gone. */
static gboolean
update_list (const DfsPoolParts *pool, const char *name, GCancellable *cancellable, GError **error)
{
  gboolean known = dfs_roster_vacate (pool->roster, name);
  /* The adapter does not know the names of attached sandboxes, or of stand-ins. */
  g_autofree char *stand_in = dfs_stand_ins_find (pool->context, name, FALSE);
  if (stand_in != NULL || dfs_attachments_have_name (pool->context->attachments, name))
    {
      dfs_fetcher_expire (pool->context->sandbox_list);
      return dfs_fetcher_ensure (pool->context->sandbox_list, DFS_FOREVER, cancellable, error)
             && dfs_roster_check_name_free (pool->roster, name, error);
    }
  return (!known && pool->context->provider->config->max_concurrency == 0)
         || dfs_fetcher_ensure (pool->context->sandbox_list, DFS_FOREVER, cancellable, error);
}

static gboolean
check_options (const DfsPoolContext *context, const DfsCreateOptions *options, GError **error)
{
  if (!dfs_check_name (options->name, error) || !dfs_variables_check (options->env, error))
    return FALSE;
  if (options->from != NULL && options->template != NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give either from or template",
                     "A snapshot brings its own template");
  return (options->template == NULL
          || dfs_context_require (context, DFS_CAN_TEMPLATE, "start from a template", error))
         && (options->from == NULL
             || dfs_context_require (context, DFS_CAN_SNAPSHOT, "start from a snapshot", error));
}

static Start *
plan (const DfsPoolParts *pool, const DfsCreateOptions *options, DfsSandbox *source,
      GCancellable *cancellable, GError **error)
{
  if (!check_options (pool->context, options, error)
      || !update_list (pool, options->name, cancellable, error))
    return NULL;
  g_autoptr (Start) start = g_new0 (Start, 1);
  start->pool = pool;
  start->own_env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (start->own_env, options->env);
  start->source_id = source != NULL ? dfs_sandbox_dup_id (source) : NULL;
  start->template = g_strdup (options->template);
  start->ttl = options->ttl != 0 ? options->ttl : pool->context->provider->config->ttl;
  if (options->from != NULL)
    {
      start->from = dfs_snapshots_find (pool->snapshots, options->from, cancellable, error);
      if (start->from == NULL)
        return NULL;
    }
  start->sandbox = reserve (start, options->name, error);
  return start->sandbox != NULL ? g_steal_pointer (&start) : NULL;
}

DfsSandbox *
dfs_create_sandbox (const DfsPoolParts *pool, const DfsCreateOptions *options, DfsSandbox *source,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  Start *start = plan (pool, options, source, cancellable, &failure);
  if (start == NULL)
    {
      dfs_context_fail (pool->context, dfs_name_is_valid (options->name) ? options->name : NULL,
                        &failure, error);
      return NULL;
    }

  g_autoptr (DfsSandbox) sandbox = dfs_sandbox_ref (start->sandbox);
  /* With no thread it runs here. In a pool that has closed meanwhile, it ends at once. */
  if (!dfs_task_group_spawn (pool->context->chores, run_start, start, NULL))
    run_start (start, pool->context->closing);
  return dfs_lifecycle_wait_accepted (dfs_sandbox_get_lifecycle (sandbox), cancellable, error)
             ? g_steal_pointer (&sandbox)
             : NULL;
}
