/* A new sandbox, from the request to its first answer. */
#include "pool/private.h"

typedef struct
{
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
  DfsSandbox *sandbox = start->sandbox;
  if (id != NULL)
    {
      g_autoptr (DfsSandboxInfo) info = dfs_gate_dup_info (sandbox->gate);
      g_free (info->id);
      info->id = g_strdup (id);
      dfs_gate_set_details (sandbox->gate, info);
      if (start->ttl != 0)
        dfs_ttls_remember (sandbox->pool->ttls, id, start->ttl);
    }
  DFS_LOCK (&sandbox->lock);
  sandbox->accepted = TRUE;
  g_cond_broadcast (&sandbox->changed);
}

static gboolean
create_at_provider (Start *start, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = start->sandbox->pool;
  g_autoptr (GHashTable) env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (env, pool->provider->config->env);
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
          ? pool->adapter->fork (pool->provider, start->source_id, &request, cancellable, error)
          : pool->adapter->create (pool->provider, &request, cancellable, error);
  if (info == NULL)
    return FALSE;

  g_autofree char *early_id = dfs_gate_dup_id (start->sandbox->gate);
  dfs_gate_set_details (start->sandbox->gate, info);
  if (early_id == NULL)
    note_accepted (info->id, start);
  dfs_pool_wake (pool);
  return TRUE;
}

static gboolean
prepare (Start *start, GCancellable *cancellable, GError **error)
{
  DfsSandbox *sandbox = start->sandbox;
  /* Unless variables would be lost, closing the pool need not wait for this. */
  gboolean has_env = g_hash_table_size (start->own_env) > 0;
  g_autoptr (DfsStop) stop =
      dfs_stop_new (cancellable, has_env ? NULL : sandbox->pool->closing, DFS_FOREVER);
  if (!dfs_gate_ping (sandbox->gate, dfs_stop_get (stop), error))
    return FALSE;
  dfs_gate_hold (sandbox->gate, DFS_STATE_RUNNING, NULL);
  if (has_env)
    return dfs_runner_store_variables (sandbox->runner, start->own_env, cancellable, error);

  /* This saves the first use a request, and that use will tell of any failure. */
  G_GNUC_UNUSED g_autoptr (DfsProbe) probe =
      dfs_remote_probe (sandbox->remote, dfs_stop_get (stop), NULL);
  return TRUE;
}

static void
note_failure (DfsSandbox *sandbox, gboolean accepted, const GError *failure)
{
  DfsPool *pool = sandbox->pool;
  if (dfs_gate_get_state (sandbox->gate) == DFS_STATE_GONE)
    return;
  dfs_report (dfs_pool_get_name (pool), dfs_sandbox_get_name (sandbox), failure);
  if (accepted && !dfs_error_is (failure, DFS_ERROR_EXISTS))
    {
      dfs_gate_hold (sandbox->gate, DFS_STATE_ERROR, failure->message);
      return;
    }
  /* The name may be another mount's, or a request whose reply was lost may have made it. */
  dfs_pool_retire (pool, sandbox);
  dfs_fetcher_expire (pool->sandbox_fetcher);
}

static gboolean
is_abandoned (DfsSandbox *sandbox)
{
  DFS_LOCK (&sandbox->lock);
  return sandbox->abandoned;
}

static void
run_start (gpointer data, GCancellable *cancellable)
{
  g_autoptr (Start) start = data;
  DfsSandbox *sandbox = start->sandbox;
  g_autoptr (GError) failure = NULL;
  if (create_at_provider (start, cancellable, &failure) && !is_abandoned (sandbox))
    prepare (start, cancellable, &failure);

  g_mutex_lock (&sandbox->lock);
  gboolean accepted = sandbox->accepted;
  gboolean abandoned = sandbox->abandoned;
  sandbox->start_failure = failure != NULL ? g_error_copy (failure) : NULL;
  g_mutex_unlock (&sandbox->lock);
  if (failure != NULL)
    note_failure (sandbox, accepted, failure);
  else if (!abandoned)
    dfs_gate_release (sandbox->gate, DFS_STATE_RUNNING);

  g_mutex_lock (&sandbox->lock);
  sandbox->starting = FALSE;
  g_cond_broadcast (&sandbox->changed);
  g_mutex_unlock (&sandbox->lock);
  if (abandoned && !dfs_sandbox_delete (sandbox, cancellable, NULL) && failure == NULL)
    dfs_gate_release (sandbox->gate, DFS_STATE_RUNNING);
}

static guint
count_living (DfsPool *self)
{
  guint count = 0;
  GHashTableIter iter;
  DfsSandbox *sandbox;
  g_hash_table_iter_init (&iter, self->sandboxes);
  while (g_hash_table_iter_next (&iter, NULL, (gpointer *) &sandbox))
    count += dfs_gate_get_state (sandbox->gate) != DFS_STATE_GONE;
  return count;
}

/* Takes the name, and a place under maxConcurrency. */
static DfsSandbox *
reserve (DfsPool *self, const char *name, const Start *start, GError **error)
{
  const DfsPoolConfig *config = self->provider->config;
  DFS_LOCK (&self->lock);
  if (self->closed)
    dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Open the path again",
              "Pool %s was unmounted or reloaded", config->name);
  else if (g_hash_table_contains (self->sandboxes, name))
    dfs_fail (error, DFS_ERROR_EXISTS, NULL, "Pool %s has a sandbox named %s", config->name, name);
  else if (config->max_concurrency != 0 && count_living (self) >= config->max_concurrency)
    dfs_fail (error, DFS_ERROR_CAPACITY, "Remove a sandbox, or raise the pool's maxConcurrency",
              "Pool %s has reached its maxConcurrency of %u", config->name,
              config->max_concurrency);
  else
    {
      g_autofree char *own_name = g_strdup (name);
      DfsSandboxInfo info = { .name = own_name,
                              .state = DFS_STATE_PROVISIONING,
                              .template = start->template,
                              .created = g_get_real_time () / G_USEC_PER_SEC };
      DfsSandbox *sandbox = dfs_pool_add (self, &info);
      dfs_gate_hold (sandbox->gate, DFS_STATE_PROVISIONING, NULL);
      sandbox->starting = TRUE;
      sandbox->other_jobs = g_ptr_array_new ();
      return dfs_sandbox_ref (sandbox);
    }
  return NULL;
}

/* The adapter finds a name that is taken. We need the list only to count, or to learn that a
 * sandbox which we know of has gone. */
static gboolean
update_list (DfsPool *self, const char *name, GCancellable *cancellable, GError **error)
{
  g_mutex_lock (&self->lock);
  DfsSandbox *found = g_hash_table_lookup (self->sandboxes, name);
  g_autoptr (DfsSandbox) known = found != NULL ? dfs_sandbox_ref (found) : NULL;
  g_mutex_unlock (&self->lock);
  if (known != NULL && dfs_gate_get_state (known->gate) == DFS_STATE_GONE)
    dfs_pool_retire (self, known);
  return (known == NULL && self->provider->config->max_concurrency == 0)
         || dfs_fetcher_ensure (self->sandbox_fetcher, DFS_FOREVER, cancellable, error);
}

static gboolean
check_options (DfsPool *self, const DfsCreateOptions *options, GError **error)
{
  if (!dfs_check_name (options->name, error) || !dfs_variables_check (options->env, error))
    return FALSE;
  if (options->from != NULL && options->template != NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give either from or template",
                     "A snapshot brings its own template");
  return (options->template == NULL
          || dfs_pool_require (self, DFS_CAN_TEMPLATE, "start from a template", error))
         && (options->from == NULL
             || dfs_pool_require (self, DFS_CAN_SNAPSHOT, "start from a snapshot", error));
}

static Start *
plan (DfsPool *self, const DfsCreateOptions *options, DfsSandbox *source, GCancellable *cancellable,
      GError **error)
{
  if (!check_options (self, options, error)
      || !update_list (self, options->name, cancellable, error))
    return NULL;
  g_autoptr (Start) start = g_new0 (Start, 1);
  start->own_env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (start->own_env, options->env);
  start->source_id = source != NULL ? dfs_gate_dup_id (source->gate) : NULL;
  start->template = g_strdup (options->template);
  start->ttl = options->ttl != 0 ? options->ttl : self->provider->config->ttl;
  if (options->from != NULL)
    {
      start->from = dfs_pool_find_snapshot (self, options->from, cancellable, error);
      if (start->from == NULL)
        return NULL;
    }
  start->sandbox = reserve (self, options->name, start, error);
  return start->sandbox != NULL ? g_steal_pointer (&start) : NULL;
}

static gboolean
wait_accepted (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&sandbox->lock);
  g_autoptr (GError) cancelled = NULL;
  while (sandbox->starting && !sandbox->accepted && cancelled == NULL)
    dfs_cond_wait (&sandbox->changed, &sandbox->lock, DFS_FOREVER, cancellable, &cancelled);
  if (sandbox->accepted && !dfs_error_is (sandbox->start_failure, DFS_ERROR_EXISTS))
    return TRUE;
  sandbox->abandoned = sandbox->start_failure == NULL;
  if (sandbox->abandoned)
    return dfs_propagate (error, &cancelled);
  g_propagate_error (error, g_error_copy (sandbox->start_failure));
  return FALSE;
}

DfsSandbox *
dfs_pool_start (DfsPool *self, const DfsCreateOptions *options, DfsSandbox *source,
                GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsStop) stop = dfs_stop_new (cancellable, NULL, DFS_FOREVER);
  g_autoptr (GError) failure = NULL;
  Start *start = plan (self, options, source, dfs_stop_get (stop), &failure);
  if (start == NULL)
    {
      dfs_pool_fail (self, dfs_name_is_valid (options->name) ? options->name : NULL, &failure,
                     error);
      return NULL;
    }

  g_autoptr (DfsSandbox) sandbox = dfs_sandbox_ref (start->sandbox);
  /* With no thread it runs here. In a pool that has closed meanwhile, it ends at once. */
  if (!dfs_task_group_spawn (self->chores, run_start, start, NULL))
    run_start (start, self->closing);
  return wait_accepted (sandbox, cancellable, error) ? g_steal_pointer (&sandbox) : NULL;
}

DfsSandbox *
dfs_pool_create (DfsPool *self, const DfsCreateOptions *options, GCancellable *cancellable,
                 GError **error)
{
  return dfs_pool_start (self, options, NULL, cancellable, error);
}
