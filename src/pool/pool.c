#include "pool/private.h"

#include "base/report.h"

#define DEFAULT_RETRY_TIMEOUT DFS_SECONDS (60)
#define CHORE_GRACE DFS_SECONDS (10)

DfsPool *
dfs_pool_new (DfsPoolConfig *config, const DfsPoolOptions *options, GError **error)
{
  g_autofree char *state_dir =
      options->state_dir != NULL ? g_strdup (options->state_dir) : dfs_config_default_state_dir ();
  DfsProviderOptions provider_options = {
    state_dir,
    options->retry_timeout != 0 ? options->retry_timeout : DEFAULT_RETRY_TIMEOUT,
  };
  DfsProvider *provider = dfs_provider_new (config, &provider_options, error);
  if (provider == NULL)
    return NULL;

  DfsPool *self = g_atomic_rc_box_new0 (DfsPool);
  self->provider = provider;
  self->adapter = provider->adapter;
  self->limiter = dfs_gate_ref_limiter (provider);
  self->ttls = dfs_ttls_new (provider);
  self->tasks = dfs_task_group_new ();
  self->chores = dfs_task_group_new ();
  self->detach_jobs = g_cancellable_new ();
  self->closing = g_cancellable_new ();
  self->sandbox_fetcher = dfs_fetcher_new (self->tasks, dfs_pool_fetch_sandboxes, self);
  self->snapshot_fetcher = dfs_fetcher_new (self->tasks, dfs_pool_fetch_snapshots, self);
  self->sandboxes =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) dfs_sandbox_unref);
  self->snapshots =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, dfs_snapshot_entry_free);
  self->deleted = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  self->leftovers = dfs_leftovers_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  if (options->cache != NULL)
    {
      self->cache_options = g_memdup2 (options->cache, sizeof *options->cache);
      self->cache_options->state_dir = provider->state_dir;
      dfs_ttls_tidy (self->ttls);
      if (!dfs_task_group_spawn (self->tasks, dfs_pool_watch_expiry, self, error))
        g_clear_pointer (&self, dfs_pool_unref);
    }
  return self;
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
  dfs_task_group_free (self->tasks);
  dfs_task_group_free (self->chores);
  dfs_fetcher_free (self->sandbox_fetcher);
  dfs_fetcher_free (self->snapshot_fetcher);
  g_object_unref (self->detach_jobs);
  g_object_unref (self->closing);
  g_hash_table_unref (self->sandboxes);
  g_hash_table_unref (self->snapshots);
  g_hash_table_unref (self->deleted);
  g_ptr_array_unref (self->leftovers);
  json_object_put (self->missing);
  g_free (self->cache_options);
  dfs_ttls_free (self->ttls);
  dfs_limiter_unref (self->limiter);
  dfs_provider_unref (self->provider);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
}

void
dfs_pool_unref (DfsPool *self)
{
  g_atomic_rc_box_release_full (self, pool_clear);
}

static GPtrArray *
ref_sandboxes (DfsPool *self, gboolean gone)
{
  GPtrArray *found = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_sandbox_unref);
  DFS_LOCK (&self->lock);
  GHashTableIter iter;
  DfsSandbox *sandbox;
  g_hash_table_iter_init (&iter, self->sandboxes);
  while (g_hash_table_iter_next (&iter, NULL, (gpointer *) &sandbox))
    if ((dfs_gate_get_state (sandbox->gate) == DFS_STATE_GONE) == gone)
      g_ptr_array_add (found, dfs_sandbox_ref (sandbox));
  return found;
}

GPtrArray *
dfs_pool_peek (DfsPool *self)
{
  return ref_sandboxes (self, FALSE);
}

static void
retire_gone (gpointer pool, GCancellable *cancellable G_GNUC_UNUSED)
{
  g_autoptr (GPtrArray) gone = ref_sandboxes (pool, TRUE);
  for (guint i = 0; i < gone->len; i++)
    dfs_pool_retire (pool, gone->pdata[i]);
}

void
dfs_pool_close (DfsPool *self)
{
  g_mutex_lock (&self->lock);
  self->closed = TRUE;
  g_mutex_unlock (&self->lock);
  g_cancellable_cancel (self->detach_jobs);
  g_cancellable_cancel (self->closing);
  dfs_task_group_finish (self->tasks, 0);
  dfs_task_group_finish (self->chores, MIN (self->provider->retry_timeout, CHORE_GRACE));

  g_autoptr (GPtrArray) sandboxes = dfs_pool_peek (self);
  for (guint i = 0; i < sandboxes->len; i++)
    dfs_sandbox_close (sandboxes->pdata[i]);
  retire_gone (self, NULL);
  DFS_LOCK (&self->lock);
  g_hash_table_remove_all (self->sandboxes);
}

const char *
dfs_pool_get_name (DfsPool *self)
{
  return self->provider->config->name;
}

DfsProvider *
dfs_pool_get_provider (DfsPool *self)
{
  return self->provider;
}

gboolean
dfs_pool_fail (DfsPool *self, const char *sandbox, GError **failure, GError **error)
{
  if (!dfs_error_is (*failure, DFS_ERROR_WOULD_BLOCK))
    dfs_report (dfs_pool_get_name (self), sandbox, *failure);
  return dfs_propagate (error, failure);
}

gboolean
dfs_pool_require (DfsPool *self, DfsCapability capability, const char *verb, GError **error)
{
  return (self->provider->capabilities & capability) != 0
         || dfs_fail (error, DFS_ERROR_UNSUPPORTED, NULL, "The %s adapter cannot %s",
                      self->adapter->name, verb);
}

gboolean
dfs_check_name (const char *name, GError **error)
{
  return dfs_name_is_valid (name)
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Use up to 40 letters, digits, '.', '_' and '-', a letter or digit first",
                      "'%.100s' is not a valid name", name);
}

void
dfs_pool_wake (DfsPool *self)
{
  DFS_LOCK (&self->lock);
  g_cond_broadcast (&self->changed);
}

void
dfs_pool_note_deleted (DfsPool *self, const char *id)
{
  gint64 now = g_get_monotonic_time ();
  g_hash_table_replace (self->deleted, g_strdup (id), g_memdup2 (&now, sizeof now));
}

static void
note_gone (gpointer data)
{
  DfsPool *self = data;
  g_autoptr (GError) error = NULL;
  if (!dfs_task_group_spawn (self->chores, retire_gone, self, &error))
    dfs_report (dfs_pool_get_name (self), NULL, error);
}

DfsSandbox *
dfs_pool_add (DfsPool *self, const DfsSandboxInfo *info)
{
  DfsSandbox *sandbox = dfs_sandbox_new (self, info, note_gone);
  g_hash_table_replace (self->sandboxes, g_strdup (info->name), sandbox);
  g_cond_broadcast (&self->changed);
  return sandbox;
}

void
dfs_pool_retire (DfsPool *self, DfsSandbox *sandbox)
{
  const char *name = dfs_sandbox_get_name (sandbox);
  g_autofree char *id = dfs_gate_dup_id (sandbox->gate);
  dfs_gate_hold (sandbox->gate, DFS_STATE_GONE, NULL);
  g_mutex_lock (&self->lock);
  if (id != NULL)
    dfs_pool_note_deleted (self, id);
  if (g_hash_table_lookup (self->sandboxes, name) == sandbox)
    g_hash_table_remove (self->sandboxes, name);
  g_mutex_unlock (&self->lock);

  dfs_sandbox_close (sandbox);
  if (id != NULL)
    dfs_ttls_forget (self->ttls, id);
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
  if (!dfs_fetcher_ensure (self->sandbox_fetcher, DFS_FOREVER, cancellable, error))
    return NULL;
  GPtrArray *sandboxes = dfs_pool_peek (self);
  g_ptr_array_sort (sandboxes, compare_names);
  return sandboxes;
}

static DfsSandbox *
ref_known (DfsPool *self, const char *name)
{
  DFS_LOCK (&self->lock);
  DfsSandbox *sandbox = g_hash_table_lookup (self->sandboxes, name);
  if (sandbox == NULL || dfs_gate_get_state (sandbox->gate) == DFS_STATE_GONE)
    return NULL;
  return dfs_sandbox_ref (sandbox);
}

DfsSandbox *
dfs_pool_lookup (DfsPool *self, const char *name, GCancellable *cancellable, GError **error)
{
  DfsSandbox *sandbox = ref_known (self, name);
  if (sandbox == NULL && dfs_name_is_valid (name))
    {
      if (!dfs_fetcher_ensure (self->sandbox_fetcher, DFS_FOREVER, cancellable, error))
        return NULL;
      sandbox = ref_known (self, name);
    }
  if (sandbox == NULL)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "Pool %s has no sandbox '%.100s'",
              dfs_pool_get_name (self), name);
  return sandbox;
}

gboolean
dfs_pool_refresh (DfsPool *self, GCancellable *cancellable, GError **error)
{
  dfs_fetcher_expire (self->snapshot_fetcher);
  dfs_fetcher_expire (self->sandbox_fetcher);
  return dfs_fetcher_ensure (self->sandbox_fetcher, DFS_FOREVER, cancellable, error);
}
