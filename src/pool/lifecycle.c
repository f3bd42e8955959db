/* What changes a sandbox at its provider: pause, resume, TTL, snapshot, fork and delete. */
#include "pool/private.h"

/* Holds a sandbox's turn to the end of the scope. */
typedef DfsSandbox Turn;

static Turn *
take_turn (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_sandbox_wait_started (self, cancellable, error))
    return NULL;
  DFS_LOCK (&self->lock);
  while (self->busy)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return NULL;
  self->busy = TRUE;
  return self;
}

static void
end_turn (Turn *self)
{
  DFS_LOCK (&self->lock);
  self->busy = FALSE;
  self->pausing = FALSE;
  g_cond_broadcast (&self->changed);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Turn, end_turn)

static gboolean
fail (DfsSandbox *self, GError **failure, GError **error)
{
  if (dfs_error_is (*failure, DFS_ERROR_NOT_FOUND))
    dfs_fetcher_expire (self->pool->sandbox_fetcher);
  return dfs_pool_fail (self->pool, dfs_sandbox_get_name (self), failure, error);
}

/* After a refusal the state is as before. After anything else only the provider knows it. */
static void
release_after (DfsSandbox *self, const GError *failure, DfsState before, DfsState transition)
{
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    {
      dfs_pool_retire (self->pool, self);
      return;
    }
  gboolean unknown = failure->domain != DFS_ERROR || dfs_error_is (failure, DFS_ERROR_UNAVAILABLE)
                     || dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED)
                     || before == DFS_STATE_ERROR;
  dfs_gate_release (self->gate, unknown ? transition : before);
  dfs_fetcher_expire (self->pool->sandbox_fetcher);
}

static gboolean
is_paused (DfsSandbox *self)
{
  DfsState state = dfs_gate_get_state (self->gate);
  return state == DFS_STATE_PAUSED || state == DFS_STATE_PAUSING;
}

/* The barrier. A paused sandbox passes if nothing waits to be sent to it. */
static gboolean
settle (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsCacheStatus status = dfs_sandbox_get_cache_status (self);
  if (is_paused (self) && status.pending_changes + status.refused_changes == 0)
    return TRUE;
  return dfs_sandbox_wait_ready (self, cancellable, error)
         && dfs_sandbox_sync (self, cancellable, error);
}

static gboolean
bar_jobs (DfsSandbox *self, GError **error)
{
  DFS_LOCK (&self->lock);
  self->pausing = self->jobs->len == 0;
  return self->pausing
         || dfs_fail (error, DFS_ERROR_INVALID_STATE, "Wait for it, or end it with 'kill ID'",
                      "Cannot pause %s while job %s runs", dfs_sandbox_get_name (self),
                      dfs_job_get_id (self->jobs->pdata[0]));
}

static gboolean
pause_sandbox (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = self->pool;
  if (!dfs_pool_require (pool, DFS_CAN_PAUSE, "pause a sandbox", error))
    return FALSE;
  g_autoptr (Turn) turn = take_turn (self, cancellable, error);
  if (turn == NULL || !bar_jobs (self, error) || !settle (self, cancellable, error))
    return FALSE;

  DfsState before = dfs_gate_get_state (self->gate);
  g_autofree char *id = dfs_gate_dup_id (self->gate);
  g_autoptr (GError) failure = NULL;
  dfs_gate_hold (self->gate, DFS_STATE_PAUSING, NULL);
  if (!dfs_gate_drain (self->gate, cancellable, &failure)
      || !pool->adapter->pause (pool->provider, id, cancellable, &failure))
    {
      release_after (self, failure, before, DFS_STATE_PAUSING);
      return dfs_propagate (error, &failure);
    }
  dfs_gate_release (self->gate, DFS_STATE_PAUSED);
  return TRUE;
}

gboolean
dfs_sandbox_pause (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return pause_sandbox (self, cancellable, &failure) || fail (self, &failure, error);
}

static gboolean
resume_sandbox (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = self->pool;
  if (!dfs_pool_require (pool, DFS_CAN_PAUSE, "pause or resume a sandbox", error))
    return FALSE;
  g_autoptr (Turn) turn = take_turn (self, cancellable, error);
  if (turn == NULL)
    return FALSE;
  /* One that did not answer after its last resume may be tried again: it holds a user's files. */
  DfsState before = dfs_gate_get_state (self->gate);
  if (before == DFS_STATE_GONE || (before == DFS_STATE_ERROR && !dfs_gate_is_held (self->gate)))
    return dfs_gate_check_state (self->gate, error);

  g_autofree char *id = dfs_gate_dup_id (self->gate);
  g_autoptr (GError) failure = NULL;
  dfs_gate_hold (self->gate, DFS_STATE_RESUMING, NULL);
  gboolean resumed = pool->adapter->resume (pool->provider, id, cancellable, &failure);
  if (resumed && dfs_gate_ping (self->gate, cancellable, &failure))
    dfs_gate_release (self->gate, DFS_STATE_RUNNING);
  else if (resumed && dfs_error_is (failure, DFS_ERROR_UNAVAILABLE))
    dfs_gate_hold (self->gate, DFS_STATE_ERROR, failure->message);
  else
    release_after (self, failure, resumed ? DFS_STATE_RESUMING : before, DFS_STATE_RESUMING);
  dfs_sandbox_expire_cache (self);
  return failure == NULL || dfs_propagate (error, &failure);
}

gboolean
dfs_sandbox_resume (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return resume_sandbox (self, cancellable, &failure) || fail (self, &failure, error);
}

static gboolean
set_ttl (DfsSandbox *self, guint ttl, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = self->pool;
  if (!dfs_pool_require (pool, DFS_CAN_MOVE_TTL, "move a sandbox's expiry", error))
    return FALSE;
  if (ttl == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give 1 or more seconds, or use rmdir",
                     "A TTL cannot be 0");
  if (!dfs_sandbox_wait_started (self, cancellable, error))
    return FALSE;
  g_autofree char *id = dfs_gate_dup_id (self->gate);
  if (!pool->adapter->set_ttl (pool->provider, id, ttl, cancellable, error))
    return FALSE;

  dfs_ttls_remember (pool->ttls, id, ttl);
  g_autoptr (DfsSandboxInfo) info = dfs_gate_dup_info (self->gate);
  info->expires = g_get_real_time () / G_USEC_PER_SEC + ttl;
  dfs_gate_set_details (self->gate, info);
  dfs_fetcher_expire (pool->sandbox_fetcher);
  dfs_pool_wake (pool);
  return TRUE;
}

gboolean
dfs_sandbox_set_ttl (DfsSandbox *self, guint ttl, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return set_ttl (self, ttl, cancellable, &failure) || fail (self, &failure, error);
}

/* Some providers stop a sandbox while they copy it, which a list must not take for a pause. */
static Turn *
begin_copy (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (Turn) turn = take_turn (self, cancellable, error);
  if (turn == NULL || !settle (self, cancellable, error))
    return NULL;
  dfs_gate_hold (self->gate, dfs_gate_get_state (self->gate), NULL);
  return g_steal_pointer (&turn);
}

static void
end_copy (DfsSandbox *self)
{
  dfs_gate_release (self->gate, dfs_gate_get_state (self->gate));
  end_turn (self);
}

char *
dfs_sandbox_snapshot (DfsSandbox *self, const char *name, guint ttl, GCancellable *cancellable,
                      GError **error)
{
  g_autoptr (GError) failure = NULL;
  char *made = NULL;
  if (dfs_pool_require (self->pool, DFS_CAN_SNAPSHOT, "make snapshots", &failure)
      && (name == NULL || dfs_check_name (name, &failure))
      && begin_copy (self, cancellable, &failure) != NULL)
    {
      made = dfs_pool_make_snapshot (self->pool, self, name, ttl, cancellable, &failure);
      end_copy (self);
    }
  if (made == NULL)
    fail (self, &failure, error);
  return made;
}

DfsSandbox *
dfs_sandbox_fork (DfsSandbox *self, const char *name, guint ttl, GCancellable *cancellable,
                  GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (dfs_pool_require (self->pool, DFS_CAN_FORK, "fork a sandbox", &failure)
      && dfs_check_name (name, &failure) && begin_copy (self, cancellable, &failure) != NULL)
    {
      DfsCreateOptions options = { .name = name, .ttl = ttl };
      g_autoptr (DfsSandbox) copy =
          dfs_pool_start (self->pool, &options, self, cancellable, &failure);
      gboolean ready = copy != NULL && dfs_sandbox_wait_ready (copy, cancellable, &failure);
      end_copy (self);
      if (ready)
        return g_steal_pointer (&copy);
    }
  fail (self, &failure, error);
  return NULL;
}

/* A create that failed before it gave an id may have left something under the name. */
static gboolean
find_id (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = self->pool;
  g_autoptr (GPtrArray) infos = pool->adapter->list (pool->provider, cancellable, error);
  for (guint i = 0; infos != NULL && i < infos->len; i++)
    {
      const DfsSandboxInfo *info = infos->pdata[i];
      /* One that runs well is another mount's; if not, the next list shows it. */
      if (g_str_equal (info->name, dfs_sandbox_get_name (self)) && info->state != DFS_STATE_PAUSED
          && info->state != DFS_STATE_RUNNING)
        dfs_gate_set_details (self->gate, info);
    }
  dfs_fetcher_expire (pool->sandbox_fetcher);
  return infos != NULL;
}

static gboolean
has_id (DfsSandbox *self)
{
  g_autofree char *id = dfs_gate_dup_id (self->gate);
  return id != NULL;
}

static gboolean
wait_for_id (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->starting && !has_id (self))
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  return TRUE;
}

gboolean
dfs_sandbox_destroy (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsPool *pool = self->pool;
  if (!wait_for_id (self, cancellable, error))
    return FALSE;
  if (dfs_gate_get_state (self->gate) != DFS_STATE_GONE)
    {
      g_autoptr (GError) failure = NULL;
      if (!has_id (self) && !find_id (self, cancellable, &failure))
        return fail (self, &failure, error);
      g_autofree char *id = dfs_gate_dup_id (self->gate);
      if (id != NULL && !pool->adapter->destroy (pool->provider, id, cancellable, &failure))
        return fail (self, &failure, error);
    }
  dfs_pool_retire (pool, self);
  return TRUE;
}

static void
set_deleting (DfsSandbox *self, gboolean deleting)
{
  DFS_LOCK (&self->lock);
  self->deleting = deleting;
  dfs_gate_expect_end (self->gate, deleting);
}

gboolean
dfs_sandbox_delete (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  set_deleting (self, TRUE);
  if (dfs_sandbox_destroy (self, cancellable, error))
    return TRUE;
  set_deleting (self, FALSE);
  return FALSE;
}
