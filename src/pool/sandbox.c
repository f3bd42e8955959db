#include "pool/private.h"

DfsSandbox *
dfs_sandbox_new (DfsPool *pool, const DfsSandboxInfo *info, DfsGoneFunc gone)
{
  static atomic_ullong last_serial;
  DfsSandbox *self = g_atomic_rc_box_new0 (DfsSandbox);
  self->pool = dfs_pool_ref (pool);
  self->gate = dfs_gate_new (pool->provider, info, gone, pool);
  self->remote = dfs_remote_new (self->gate);
  self->runner = dfs_runner_new (self->remote);
  self->serial = ++last_serial;
  self->jobs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_job_unref);
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

DfsSandbox *
dfs_sandbox_ref (DfsSandbox *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
sandbox_clear (gpointer data)
{
  DfsSandbox *self = data;
  g_clear_pointer (&self->last_job, dfs_job_unref);
  g_clear_pointer (&self->other_jobs, g_ptr_array_unref);
  g_ptr_array_unref (self->jobs);
  g_clear_error (&self->start_failure);
  dfs_runner_free (self->runner);
  dfs_remote_unref (self->remote);
  dfs_gate_unref (self->gate);
  dfs_pool_unref (self->pool);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
}

void
dfs_sandbox_unref (DfsSandbox *self)
{
  g_atomic_rc_box_release_full (self, sandbox_clear);
}

void
dfs_sandbox_close (DfsSandbox *self)
{
  g_mutex_lock (&self->lock);
  self->closed = TRUE;
  g_autoptr (DfsCache) cache = g_steal_pointer (&self->cache);
  DfsCloseMode mode = DFS_CLOSE_KEEP;
  if (dfs_gate_get_state (self->gate) == DFS_STATE_GONE)
    mode = self->deleting ? DFS_CLOSE_DISCARD : DFS_CLOSE_RESCUE;
  g_cond_broadcast (&self->changed);
  g_mutex_unlock (&self->lock);

  if (cache != NULL)
    {
      if (mode == DFS_CLOSE_KEEP && dfs_cache_get_status (cache).pending_changes > 0)
        dfs_pool_note_leftover (self->pool, self);
      dfs_cache_close (cache, mode);
    }
  dfs_gate_close (self->gate);
}

const char *
dfs_sandbox_get_name (DfsSandbox *self)
{
  return dfs_gate_get_name (self->gate);
}

DfsPool *
dfs_sandbox_get_pool (DfsSandbox *self)
{
  return self->pool;
}

DfsRemote *
dfs_sandbox_get_remote (DfsSandbox *self)
{
  return self->remote;
}

guint64
dfs_sandbox_get_serial (DfsSandbox *self)
{
  return self->serial;
}

/* The gate opens a little early, for our own first commands. */
static DfsState
shown_state (DfsSandbox *self, DfsState state)
{
  return self->starting && state == DFS_STATE_RUNNING ? DFS_STATE_PROVISIONING : state;
}

DfsState
dfs_sandbox_peek_state (DfsSandbox *self)
{
  DFS_LOCK (&self->lock);
  return shown_state (self, dfs_gate_get_state (self->gate));
}

DfsSandboxInfo *
dfs_sandbox_peek_info (DfsSandbox *self)
{
  DFS_LOCK (&self->lock);
  DfsSandboxInfo *info = dfs_gate_dup_info (self->gate);
  info->state = shown_state (self, info->state);
  return info;
}

gboolean
dfs_sandbox_get_state (DfsSandbox *self, DfsState *out_state, GCancellable *cancellable,
                       GError **error)
{
  if (!dfs_gate_is_held (self->gate)
      && !dfs_fetcher_ensure (self->pool->sandbox_fetcher, DFS_FOREVER, cancellable, error))
    return FALSE;
  *out_state = dfs_sandbox_peek_state (self);
  return *out_state != DFS_STATE_GONE || dfs_gate_check_state (self->gate, error);
}

/* Someone else may have resumed it, and no command would find that out. */
static gboolean
may_have_recovered (DfsSandbox *self)
{
  DfsState state = dfs_gate_get_state (self->gate);
  return (state == DFS_STATE_PAUSED || state == DFS_STATE_ERROR) && !dfs_gate_is_held (self->gate);
}

DfsCache *
dfs_sandbox_ref_cache (DfsSandbox *self, GError **error)
{
  if (may_have_recovered (self))
    dfs_fetcher_nudge (self->pool->sandbox_fetcher);

  DFS_LOCK (&self->lock);
  if (self->pool->cache_options == NULL)
    dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Use a mount", "This program caches no files");
  else if (dfs_gate_get_state (self->gate) == DFS_STATE_GONE)
    dfs_gate_check_state (self->gate, error);
  else if (self->closed)
    dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Open the path again",
              "Pool %s was unmounted or reloaded", dfs_pool_get_name (self->pool));
  else
    {
      if (self->cache == NULL)
        self->cache = dfs_cache_new (self->remote, self->pool->cache_options);
      return dfs_cache_ref (self->cache);
    }
  return NULL;
}

DfsCache *
dfs_sandbox_peek_cache (DfsSandbox *self)
{
  DFS_LOCK (&self->lock);
  return self->cache != NULL ? dfs_cache_ref (self->cache) : NULL;
}

DfsCacheStatus
dfs_sandbox_get_cache_status (DfsSandbox *self)
{
  g_autoptr (DfsCache) cache = dfs_sandbox_peek_cache (self);
  return cache != NULL ? dfs_cache_get_status (cache) : (DfsCacheStatus){ 0 };
}

static void
tell_cache (DfsSandbox *self, void (*func) (DfsCache *cache))
{
  g_autoptr (DfsCache) cache = dfs_sandbox_peek_cache (self);
  if (cache != NULL)
    func (cache);
}

void
dfs_sandbox_expire_cache (DfsSandbox *self)
{
  tell_cache (self, dfs_cache_expire);
}

void
dfs_sandbox_discard (DfsSandbox *self)
{
  tell_cache (self, dfs_cache_discard);
}

void
dfs_sandbox_refresh (DfsSandbox *self)
{
  dfs_fetcher_expire (self->pool->sandbox_fetcher);
  tell_cache (self, dfs_cache_refresh);
  DFS_LOCK (&self->lock);
  g_clear_pointer (&self->other_jobs, g_ptr_array_unref);
  self->next_job_list = 0;
}

gboolean
dfs_sandbox_sync (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (self->pool->cache_options == NULL)
    return TRUE;
  /* Even a sandbox whose files were never used may have a journal from an earlier mount. */
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (self, error);
  g_autoptr (DfsStop) stop = dfs_stop_new (cancellable, NULL, DFS_FOREVER);
  return cache != NULL && dfs_cache_sync (cache, dfs_stop_get (stop), error);
}

gboolean
dfs_sandbox_wait_started (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->starting && !self->closed)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  if (self->start_failure == NULL)
    return TRUE;

  /* These causes say more than that the sandbox has failed. */
  static const DfsError telling[] = { DFS_ERROR_CAPACITY, DFS_ERROR_INVALID_REQUEST,
                                      DFS_ERROR_DENIED, DFS_ERROR_EXISTS };
  for (gsize i = 0; i < G_N_ELEMENTS (telling); i++)
    if (dfs_error_is (self->start_failure, telling[i]))
      {
        g_propagate_error (error, g_error_copy (self->start_failure));
        return FALSE;
      }
  return dfs_gate_check_state (self->gate, error);
}

gboolean
dfs_sandbox_wait_ready (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_sandbox_wait_started (self, cancellable, error))
    return FALSE;
  if (may_have_recovered (self)
      && !dfs_fetcher_ensure (self->pool->sandbox_fetcher, DFS_FOREVER, cancellable, error))
    return FALSE;
  return dfs_gate_wait_running (self->gate, cancellable, error);
}
