#include "pool/operations/create.h"

#include "base/config/variables.h"
#include "base/report.h"
#include "job/variables.h"
#include "pool/operations/inheritance.h"
#include "pool/operations/stand-ins.h"
#include "pool/sandbox/grants.h"
#include "pool/sandbox/own-network.h"
#include "pool/sandbox/reverses.h"

void
dfs_start_free (DfsStart *self)
{
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
  g_clear_pointer (&self->from, dfs_snapshot_info_free);
  g_clear_pointer (&self->source_record, dfs_sandbox_record_free);
  g_clear_pointer (&self->holder, dfs_sandbox_info_free);
  g_hash_table_unref (self->own_env);
  dfs_network_options_clear (&self->network);
  g_free (self->source_id);
  g_free (self->template);
  g_free (self);
}

static void
write_record (const DfsStart *start, const char *id)
{
  const DfsPoolContext *context = start->pool->context;
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (context->provider, start->request.name);
  g_autofree char *early_id = dfs_sandbox_dup_id (start->sandbox);
  /* The name was free, so its last holder has gone. */
  if (early_id == NULL && !dfs_sandbox_record_is_about (record, id))
    dfs_sandbox_record_end (record);
  dfs_sandbox_record_assign (record, id);
  if (start->source_record != NULL
      && dfs_sandbox_record_is_about (start->source_record, start->source_id))
    dfs_sandbox_record_fork (record, start->source_record);
  dfs_own_network_write (record, context->provider, start->request.no_network);
  dfs_grants_write (record, &start->network);
  if (start->request.ttl != 0)
    dfs_sandbox_record_set (
        record, DFS_MEMBER_TTL_END,
        json_object_new_int64 (dfs_real_time () / G_USEC_PER_SEC + start->request.ttl));
  if (start->from != NULL)
    dfs_sandbox_record_set (record, DFS_MEMBER_ORIGIN, json_object_new_string (start->from->name));
  dfs_sandbox_record_set (record, DFS_MEMBER_INHERITED,
                          start->from != NULL ? dfs_inheritance_new_mark () : NULL);
  g_autoptr (GError) failure = NULL;
  if (!dfs_sandbox_record_save (record, &failure))
    dfs_report (context->name, start->request.name, failure);
}

static void
note_accepted (const char *id, gpointer data)
{
  DfsStart *start = data;
  if (id != NULL)
    write_record (start, id);
  dfs_lifecycle_note_accepted (dfs_sandbox_get_lifecycle (start->sandbox), id);
  dfs_sandbox_ensure_record (start->sandbox, FALSE);
}

static gboolean
prepare (DfsStart *start, GCancellable *cancellable, GError **error)
{
  DfsSandbox *sandbox = start->sandbox;
  /* Closing the pool cancels the start, unless the user's variables have yet to be written. */
  gboolean has_env = g_hash_table_size (start->own_env) > 0;
  g_autoptr (DfsLinkedCancellable) stop = dfs_linked_cancellable_new (
      cancellable, has_env ? NULL : start->pool->context->closing, DFS_FOREVER);
  if (!start->pool->context->provider->create_pings
      && !dfs_gate_ping (dfs_sandbox_get_gate (sandbox), dfs_linked_cancellable_get (stop), error))
    return FALSE;
  dfs_lifecycle_note_answering (dfs_sandbox_get_lifecycle (sandbox));
  if (!dfs_inheritance_drop (sandbox, dfs_linked_cancellable_get (stop), error)
      || !dfs_grants_confirm (sandbox, dfs_linked_cancellable_get (stop), error))
    return FALSE;
  if (has_env)
    return dfs_runner_store_variables (dfs_jobs_get_runner (dfs_sandbox_get_jobs (sandbox)),
                                       start->own_env, cancellable, error);

  /* This saves the first use a request, and that use will tell of any failure. */
  G_GNUC_UNUSED g_autoptr (DfsProbe) probe =
      dfs_remote_probe (dfs_sandbox_get_remote (sandbox), dfs_linked_cancellable_get (stop), NULL);
  return TRUE;
}

gboolean
dfs_start_finish (DfsStart *self, const DfsSandboxInfo *info, GCancellable *cancellable,
                  GError **error)
{
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (self->sandbox);
  g_autofree char *early_id = dfs_lifecycle_dup_id (lifecycle);
  if (g_strcmp0 (early_id, info->id) != 0)
    note_accepted (info->id, self);
  dfs_lifecycle_set_details (lifecycle, info);
  self->pool->context->wake_timer (self->pool->context->pool);
  return dfs_lifecycle_get_standing (lifecycle).abandoned || prepare (self, cancellable, error);
}

void
dfs_start_end (DfsStart *self, const GError *failure)
{
  const DfsPoolContext *context = self->pool->context;
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (self->sandbox);
  DfsStanding standing = dfs_lifecycle_get_standing (lifecycle);
  /* Only the pool's close cancels a create. Waiters must hear of that, not of a failed sandbox. */
  if (dfs_error_is_cancelled (failure))
    dfs_lifecycle_close (lifecycle);
  else if (failure != NULL && standing.state != DFS_STATE_GONE && !standing.deleting)
    dfs_report (context->name, self->request.name, failure);
  /* The name may be another mount's, or a request whose reply was lost may have made it. */
  if (failure != NULL)
    dfs_fetcher_expire (context->sandbox_list);
  /* The adapter has taken back what it made. */
  if (dfs_error_is (failure, DFS_ERROR_EXISTS))
    dfs_sandbox_store (self->sandbox, DFS_MEMBER_DELETING, json_object_new_boolean (TRUE), NULL);
  if (dfs_lifecycle_end (lifecycle, failure) == DFS_STATE_GONE)
    dfs_roster_remove_gone (self->pool->roster, self->sandbox);
  if (self->holder != NULL && g_str_equal (self->holder->name, self->request.name))
    dfs_roster_adopt (self->pool->roster, self->holder);
}

gboolean
dfs_start_find_id (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  if (id != NULL)
    return TRUE;
  g_autoptr (GPtrArray) infos = context->adapter->list (context->provider, cancellable, error);
  for (guint i = 0; infos != NULL && i < infos->len; i++)
    {
      const DfsSandboxInfo *info = infos->pdata[i];
      /* One that runs or is paused is another mount's, and the next list will show it. */
      if (g_str_equal (info->name, dfs_sandbox_get_name (sandbox))
          && info->state != DFS_STATE_PAUSED && info->state != DFS_STATE_RUNNING)
        dfs_lifecycle_set_details (dfs_sandbox_get_lifecycle (sandbox), info);
    }
  dfs_fetcher_expire (context->sandbox_list);
  return infos != NULL;
}

static DfsSandbox *
reserve (const DfsStart *start, const char *name, GError **error)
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
  g_autoptr (DfsSandbox) holder = dfs_roster_find (pool->roster, name);
  if (holder != NULL && !dfs_sandbox_catch_up (holder, cancellable, error))
    return FALSE;
  gboolean known = dfs_roster_remove_if_gone (pool->roster, name);
  /* The adapter does not know the names of attached sandboxes, or of stand-ins. */
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (pool->context->provider, name);
  if (dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS) != NULL
      || dfs_attachments_have_name (pool->context->provider, name))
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

/* A fork has what its source has, which was checked when that got it. */
static gboolean
plan_network (DfsStart *start, const DfsNetworkOptions *options, GCancellable *cancellable,
              GError **error)
{
  start->network = dfs_network_options_copy (options);
  if (start->source_record != NULL)
    {
      start->request.no_network = dfs_grants_have_list (start->source_record);
      return TRUE;
    }
  start->request.no_network = start->network.allow_hosts != NULL;
  g_autoptr (GArray) reverses = dfs_reverses_parse (start->network.reverses, error);
  return reverses != NULL
         && dfs_grants_check_new (start->pool->context->provider, &start->network, &start->request,
                                  cancellable, error);
}

DfsStart *
dfs_start_new (const DfsPoolParts *pool, const DfsCreateOptions *options, DfsSandbox *source,
               GCancellable *cancellable, GError **error)
{
  if (!check_options (pool->context, options, error)
      || !update_list (pool, options->name, cancellable, error))
    return NULL;
  g_autoptr (DfsStart) start = g_new0 (DfsStart, 1);
  start->pool = pool;
  start->own_env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (start->own_env, options->env);
  const DfsPoolConfig *config = pool->context->provider->config;
  start->template = g_strdup (options->template);
  start->request = (DfsCreateRequest){
    .template = start->template,
    .ttl = options->ttl != 0 ? options->ttl : config->ttl,
    .env = config->env,
    .throw_away = options->throw_away,
    .accepted = note_accepted,
    .accepted_data = start,
    .closing = pool->context->closing,
    .out_holder = &start->holder,
  };
  if (source != NULL)
    {
      start->source_id = dfs_sandbox_dup_id (source);
      start->source_record =
          dfs_sandbox_record_read (pool->context->provider, dfs_sandbox_get_name (source));
    }
  if (options->from != NULL)
    {
      start->from = dfs_snapshots_find (pool->snapshots, options->from, cancellable, error);
      if (start->from == NULL)
        return NULL;
    }
  start->request.from = start->from;
  if (!plan_network (start, options->network, cancellable, error))
    return NULL;
  start->sandbox = reserve (start, options->name, error);
  if (start->sandbox == NULL)
    return NULL;
  start->request.name = dfs_sandbox_get_name (start->sandbox);
  return g_steal_pointer (&start);
}
