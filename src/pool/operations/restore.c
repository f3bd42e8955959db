/* Puts a new sandbox from a snapshot behind a name, its files/ and its forwards. */
#include "base/report.h"
#include "pool/parts.h"
#include "pool/roster/stand-ins.h"

#define NAME_PAUSE DFS_SECONDS (1)

typedef struct
{
  const DfsPoolParts *pool;
  const DfsSandboxInfo *old;
  const DfsSnapshotInfo *from;
} Restore;

/* Whether its expiry is one that a user set, and not the provider's own. */
static gboolean
has_ttl (const Restore *self)
{
  return self->old->expires != 0
         && (!dfs_context_can (self->pool->context, DFS_CAN_EXPIRE)
             || dfs_ttls_get_end (self->pool->ttls, self->old->id) != 0);
}

static guint
ttl_left (const Restore *self)
{
  return has_ttl (self)
             ? (guint) CLAMP (self->old->expires - dfs_real_time () / G_USEC_PER_SEC, 1, G_MAXINT32)
             : self->pool->context->provider->config->ttl;
}

static gboolean
destroy (const Restore *self, const char *id, GError **error)
{
  const DfsPoolContext *context = self->pool->context;
  if (!context->adapter->destroy (context->provider, id, context->closing, error))
    return FALSE;
  dfs_roster_add_tombstone (self->pool->roster, id);
  return TRUE;
}

static void
note_accepted (const char *id, gpointer accepted_id)
{
  g_free (*(char **) accepted_id);
  *(char **) accepted_id = g_strdup (id);
}

/* Returns: (transfer full): a sandbox that answers */
static DfsSandboxInfo *
make (const Restore *self, const char *name, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = self->pool->context->provider;
  g_autofree char *id = NULL;
  DfsCreateRequest request = { .name = name,
                               .from = self->from,
                               .ttl = ttl_left (self),
                               .env = provider->config->env,
                               .accepted = note_accepted,
                               .accepted_data = &id };
  g_autoptr (DfsSandboxInfo) info =
      provider->adapter->create (provider, &request, cancellable, error);
  if (info != NULL)
    {
      note_accepted (info->id, &id);
      dfs_history_set_origin (provider, id, self->from->name);
      g_autoptr (DfsGate) gate = dfs_gate_new (provider, info, NULL, NULL);
      if (dfs_gate_ping (gate, cancellable, error))
        return g_steal_pointer (&info);
    }
  if (id != NULL)
    destroy (self, id, NULL);
  return NULL;
}

/* A provider may hold the name of a deleted sandbox for a while. */
static DfsSandboxInfo *
make_under_own_name (const Restore *self, GError **error)
{
  const DfsPoolContext *context = self->pool->context;
  gint64 deadline = dfs_monotonic_time () + context->provider->retry_timeout;
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      DfsSandboxInfo *info = make (self, self->old->name, context->closing, &failure);
      if (info != NULL)
        return info;
      if (!dfs_error_is (failure, DFS_ERROR_EXISTS) || dfs_monotonic_time () > deadline
          || !dfs_sleep (NAME_PAUSE, context->closing, NULL))
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
    }
}

/* The old one is a stand-in itself, so the name is free. */
static DfsSandboxInfo *
replace_stand_in (const Restore *self, const char *stand_in, GCancellable *cancellable,
                  GError **error)
{
  g_autoptr (DfsSandboxInfo) info = make (self, self->old->name, cancellable, error);
  if (info == NULL)
    return NULL;
  if (!destroy (self, self->old->id, error))
    {
      destroy (self, info->id, NULL);
      return NULL;
    }
  dfs_stand_ins_forget (self->pool->context, stand_in);
  return g_steal_pointer (&info);
}

/* Whatever this leaves undone, the next list finishes. */
static DfsSandboxInfo *
replace (const Restore *self, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = self->pool->context;
  g_auto (DfsFd) lock = dfs_stand_ins_lock (context, cancellable, error);
  if (lock < 0)
    return NULL;
  g_autofree char *name = dfs_stand_ins_find (context, self->old->name, TRUE);
  if (name != NULL)
    return replace_stand_in (self, name, cancellable, error);
  name = dfs_stand_ins_announce (context, self->old, error);
  g_autoptr (DfsSandboxInfo) stand_in = name != NULL ? make (self, name, cancellable, error) : NULL;
  if (stand_in == NULL)
    return NULL;
  dfs_stand_ins_set_deleting (context, name, TRUE);
  if (!destroy (self, self->old->id, error))
    {
      dfs_stand_ins_set_deleting (context, name, g_cancellable_is_cancelled (context->closing));
      return NULL;
    }

  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info = make_under_own_name (self, &failure);
  if (info != NULL)
    {
      if (destroy (self, stand_in->id, NULL))
        dfs_stand_ins_forget (context, name);
      return info;
    }
  dfs_stand_ins_promote (context, name);
  g_prefix_error (
      &failure,
      "The sandbox is restored, but other machines see it as %s until its next restore: ", name);
  dfs_report (context->name, self->old->name, failure);
  return g_steal_pointer (&stand_in);
}

static void
carry_out (DfsSandbox *sandbox, const DfsPoolParts *pool, const DfsSnapshotInfo *from,
           GCancellable *cancellable, GError **error)
{
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (sandbox);
  g_autoptr (DfsSandboxInfo) old = dfs_sandbox_peek_info (sandbox);
  if (old->state == DFS_STATE_GONE || old->id == NULL)
    {
      dfs_lifecycle_check (lifecycle, error);
      return;
    }
  const Restore self = { pool, old, from };
  guint kept_ttl =
      has_ttl (&self) || pool->context->provider->config->ttl != 0 ? ttl_left (&self) : 0;
  gint64 begun = dfs_monotonic_time ();
  dfs_lifecycle_note_requested (lifecycle);
  g_autoptr (DfsSandboxInfo) info = replace (&self, cancellable, error);
  if (info == NULL)
    return;
  if (kept_ttl != 0)
    dfs_ttls_remember (
        pool->ttls, info->id,
        (guint) MAX (kept_ttl - (dfs_monotonic_time () - begun) / G_USEC_PER_SEC, 1));
  dfs_ttls_forget (pool->ttls, old->id);
  /* An rmdir waits for no operation, and has deleted only the old one. */
  if (dfs_lifecycle_get_standing (lifecycle).deleting)
    destroy (&self, info->id, NULL);
  else
    dfs_sandbox_start_over (sandbox, info);
}

static gboolean
restore (DfsSandbox *self, const char *snapshot, GCancellable *cancellable, GError **error)
{
  const DfsPoolParts *pool = dfs_sandbox_get_context (self)->parts;
  DfsLifecycle *lifecycle = dfs_sandbox_get_lifecycle (self);
  if (dfs_sandbox_is_attached (self))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Create a sandbox from the snapshot instead",
                     "A restore would delete this attached sandbox, which is not ours");
  if (!dfs_context_require (pool->context, DFS_CAN_SNAPSHOT, "restore a snapshot", error))
    return FALSE;
  g_autoptr (DfsSnapshotInfo) from =
      dfs_snapshots_find (pool->snapshots, snapshot, cancellable, error);
  g_auto (DfsUse) use = DFS_NO_USE;
  if (from == NULL || !dfs_gate_begin_use (dfs_sandbox_get_gate (self), &use, cancellable, error)
      || !dfs_lifecycle_begin (lifecycle, DFS_OPERATION_RESTORE, cancellable, error))
    return FALSE;

  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (self, NULL);
  if (cache != NULL)
    dfs_cache_hold_changes (cache, TRUE);
  g_autoptr (GError) failure = NULL;
  /* One that has failed is the one that most needs a restore. */
  gboolean is_stopped = dfs_sandbox_peek_state (self) != DFS_STATE_RUNNING;
  if (dfs_sandbox_land_changes (self, is_stopped, cancellable, &failure))
    carry_out (self, pool, from, cancellable, &failure);
  dfs_lifecycle_end (lifecycle, failure);
  if (cache != NULL)
    dfs_cache_hold_changes (cache, FALSE);
  dfs_sandbox_refresh (self);
  dfs_expiry_wake (pool->expiry);
  if (failure == NULL)
    return TRUE;
  dfs_fetcher_nudge (pool->context->sandbox_list);
  return dfs_propagate (error, &failure);
}

gboolean
dfs_sandbox_restore (DfsSandbox *self, const char *snapshot, GCancellable *cancellable,
                     GError **error)
{
  g_autoptr (GError) failure = NULL;
  return restore (self, snapshot, cancellable, &failure)
         || dfs_sandbox_fail (self, &failure, error);
}
