/* What changes a sandbox at its provider: pause, resume, TTL, snapshot, fork and delete. */
#include "pool/operations/create.h"
#include "pool/roster/attach.h"

static const DfsPoolParts *
pool_of (DfsSandbox *self)
{
  return dfs_sandbox_get_context (self)->parts;
}

static gboolean
land_changes (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsState state = dfs_sandbox_peek_state (self);
  return dfs_sandbox_land_changes (self, state == DFS_STATE_PAUSED || state == DFS_STATE_PAUSING,
                                   cancellable, error);
}

/* Brings @operation up to its request. After a success, the caller must end it. */
static gboolean
begin (DfsSandbox *self, DfsOperation operation, DfsUse *out_use, GCancellable *cancellable,
       GError **error)
{
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (self);
  if (!dfs_gate_begin_use (dfs_sandbox_get_gate (self), out_use, cancellable, error)
      || !dfs_lifecycle_begin (lifecycle, operation, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (operation != DFS_OPERATION_RESUME && !land_changes (self, cancellable, &failure))
    {
      dfs_lifecycle_end (lifecycle, failure);
      return dfs_propagate (error, &failure);
    }
  dfs_lifecycle_note_requested (lifecycle);
  return TRUE;
}

/* Ends a pause or a resume. @failure is %NULL for a success. */
static void
end_transition (DfsSandbox *self, const GError *failure)
{
  DfsState state = dfs_lifecycle_end (dfs_sandbox_get_lifecycle (self), failure);
  if (state == DFS_STATE_GONE)
    dfs_roster_retire (pool_of (self)->roster, self);
  else if (failure != NULL)
    dfs_fetcher_expire (dfs_sandbox_get_context (self)->sandbox_list);
}

gboolean
dfs_sandbox_pause (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  g_auto (DfsUse) use = DFS_NO_USE;
  g_autoptr (GError) failure = NULL;
  if (!dfs_context_require (context, DFS_CAN_PAUSE, "pause a sandbox", &failure)
      || !begin (self, DFS_OPERATION_PAUSE, &use, cancellable, &failure))
    return dfs_sandbox_fail (self, &failure, error);

  g_autofree char *id = dfs_sandbox_dup_id (self);
  gboolean paused = dfs_gate_drain (dfs_sandbox_get_gate (self), cancellable, &failure)
                    && context->adapter->pause (context->provider, id, cancellable, &failure);
  end_transition (self, failure);
  dfs_sandbox_end_leases (self);
  return paused || dfs_sandbox_fail (self, &failure, error);
}

gboolean
dfs_sandbox_resume (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (self);
  g_auto (DfsUse) use = DFS_NO_USE;
  g_autoptr (GError) failure = NULL;
  if (!dfs_context_require (context, DFS_CAN_PAUSE, "pause or resume a sandbox", &failure)
      || !begin (self, DFS_OPERATION_RESUME, &use, cancellable, &failure))
    return dfs_sandbox_fail (self, &failure, error);

  dfs_sandbox_forget_inodes (self);
  dfs_gate_resume (dfs_sandbox_get_gate (self), cancellable, &failure);
  end_transition (self, failure);
  dfs_sandbox_expire_cache (self);
  return failure == NULL || dfs_sandbox_fail (self, &failure, error);
}

static gboolean
set_ttl (DfsSandbox *self, guint ttl, GCancellable *cancellable, GError **error)
{
  const DfsPoolParts *pool = pool_of (self);
  const DfsPoolContext *context = pool->context;
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (self);
  if (dfs_sandbox_is_attached (self))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Use the tool that made it, or fork it",
                     "The expiry of an attached sandbox is not ours to change");
  if (!dfs_context_require (context, DFS_CAN_MOVE_TTL, "move a sandbox's expiry", error))
    return FALSE;
  if (ttl == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give 1 or more seconds, or use rmdir",
                     "A TTL cannot be 0");
  if (!dfs_lifecycle_wait_created (lifecycle, cancellable, error))
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = dfs_lifecycle_dup_info (lifecycle);
  if (!context->adapter->set_ttl (context->provider, info->id, ttl, cancellable, error))
    return FALSE;

  dfs_ttls_remember (pool->ttls, info->id, ttl);
  info->expires = dfs_real_time () / G_USEC_PER_SEC + ttl;
  dfs_lifecycle_set_details (lifecycle, info);
  dfs_fetcher_expire (context->sandbox_list);
  dfs_expiry_wake (pool->expiry);
  return TRUE;
}

gboolean
dfs_sandbox_set_ttl (DfsSandbox *self, guint ttl, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return set_ttl (self, ttl, cancellable, &failure) || dfs_sandbox_fail (self, &failure, error);
}

char *
dfs_sandbox_snapshot (DfsSandbox *self, const char *name, guint ttl, GCancellable *cancellable,
                      GError **error)
{
  const DfsPoolParts *pool = pool_of (self);
  g_auto (DfsUse) use = DFS_NO_USE;
  g_autoptr (GError) failure = NULL;
  char *made = NULL;
  if (dfs_context_require (pool->context, DFS_CAN_SNAPSHOT, "make snapshots", &failure)
      && (name == NULL || dfs_check_name (name, &failure))
      && begin (self, DFS_OPERATION_COPY, &use, cancellable, &failure))
    {
      g_autoptr (DfsSandboxInfo) source = dfs_sandbox_peek_info (self);
      made = dfs_snapshots_make (pool->snapshots, source, name, ttl, cancellable, &failure);
      dfs_lifecycle_end (dfs_sandbox_get_lifecycle (self), failure);
    }
  if (made == NULL)
    dfs_sandbox_fail (self, &failure, error);
  return made;
}

DfsSandbox *
dfs_sandbox_fork (DfsSandbox *self, const char *name, guint ttl, GCancellable *cancellable,
                  GError **error)
{
  const DfsPoolParts *pool = pool_of (self);
  g_auto (DfsUse) use = DFS_NO_USE;
  g_autoptr (GError) failure = NULL;
  if (dfs_context_require (pool->context, DFS_CAN_FORK, "fork a sandbox", &failure)
      && dfs_check_name (name, &failure)
      && begin (self, DFS_OPERATION_COPY, &use, cancellable, &failure))
    {
      DfsCreateOptions options = { .name = name, .ttl = ttl };
      g_autoptr (DfsSandbox) copy =
          dfs_create_sandbox (pool, &options, self, cancellable, &failure);
      gboolean ready = copy != NULL && dfs_sandbox_wait_ready (copy, cancellable, &failure);
      dfs_lifecycle_end (dfs_sandbox_get_lifecycle (self), failure);
      if (ready)
        return g_steal_pointer (&copy);
    }
  dfs_sandbox_fail (self, &failure, error);
  return NULL;
}

gboolean
dfs_sandbox_delete (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  DfsRoster *roster = pool_of (self)->roster;
  return dfs_sandbox_is_attached (self) ? dfs_attach_forget (roster, self, cancellable, error)
                                        : dfs_roster_delete (roster, self, cancellable, error);
}
