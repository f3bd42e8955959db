#include "pool/operations/restore.h"

#include "base/report.h"
#include "pool/sandbox/grants.h"
#include "pool/sandbox/own-network.h"

#define NAME_PAUSE DFS_SECONDS (1)

typedef struct
{
  const DfsPoolContext *context;
  const DfsRestoreCalls *calls;
  const DfsSandboxInfo *old;
  const DfsSnapshotInfo *from;
  gint64 ttl_end; /* Unix seconds, or 0 if the sandbox has no TTL */
} Restore;

/* The sandbox keeps an expiry that a user set. The provider's own default starts again. */
static gint64
find_ttl_end (const DfsPoolContext *context, const DfsSandboxInfo *old)
{
  if (old->expires != 0
      && (!dfs_context_can (context, DFS_CAN_EXPIRE)
          || dfs_member_load_ttl_end (context->provider, old->name, old->id) != 0))
    return old->expires;
  guint ttl = context->provider->config->ttl;
  return ttl != 0 ? dfs_real_time () / G_USEC_PER_SEC + ttl : 0;
}

static DfsCreateRequest
request_for (const Restore *self, const char *name)
{
  gint64 left = self->ttl_end - dfs_real_time () / G_USEC_PER_SEC;
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_read (self->context->provider, self->old->name);
  return (DfsCreateRequest){ .name = name,
                             .no_network = dfs_grants_have_list (record),
                             .from = self->from,
                             .replaces = self->old->id,
                             .ttl = self->ttl_end != 0 ? (guint) CLAMP (left, 1, G_MAXINT32) : 0,
                             .env = self->context->provider->config->env };
}

static gboolean
delete_at_provider (const Restore *self, const char *id, GError **error)
{
  return self->calls->delete (self->context, id, self->context->closing, error);
}

static void
set_stage (const Restore *self, const char *stand_in, DfsStandInStage stage)
{
  dfs_stand_ins_set_stage (self->context->provider, self->old->name, stand_in, stage);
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
  DfsProvider *provider = self->context->provider;
  g_autofree char *id = NULL;
  DfsCreateRequest request = request_for (self, name);
  request.accepted = note_accepted;
  request.accepted_data = &id;
  g_autoptr (DfsSandboxInfo) info =
      self->calls->create (provider, NULL, &request, cancellable, error);
  if (info != NULL)
    {
      note_accepted (info->id, &id);
      g_autoptr (DfsGate) gate = dfs_gate_new (provider, info, NULL, NULL);
      if (dfs_gate_ping (gate, cancellable, error))
        return g_steal_pointer (&info);
    }
  if (id != NULL)
    delete_at_provider (self, id, NULL);
  return NULL;
}

/* A provider may hold the name of a deleted sandbox for a while. */
static DfsSandboxInfo *
make_under_own_name (const Restore *self, GError **error)
{
  const DfsPoolContext *context = self->context;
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
  if (!delete_at_provider (self, self->old->id, error))
    {
      delete_at_provider (self, info->id, NULL);
      return NULL;
    }
  set_stage (self, stand_in, DFS_STAND_IN_DISCARDED);
  return g_steal_pointer (&info);
}

/* Whatever this leaves undone, the next list finishes. */
static DfsSandboxInfo *
replace (const Restore *self, GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = self->context;
  g_autofree char *name = dfs_stand_ins_find_promoted (context->provider, self->old->name);
  if (name != NULL)
    return replace_stand_in (self, name, cancellable, error);
  name = dfs_stand_ins_add (context->provider, self->old, error);
  g_autoptr (DfsSandboxInfo) stand_in = name != NULL ? make (self, name, cancellable, error) : NULL;
  if (stand_in == NULL)
    return NULL;
  set_stage (self, name, DFS_STAND_IN_REPLACING);
  if (!delete_at_provider (self, self->old->id, error))
    {
      if (!g_cancellable_is_cancelled (context->closing))
        set_stage (self, name, DFS_STAND_IN_SPARE);
      return NULL;
    }

  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info = make_under_own_name (self, &failure);
  if (info != NULL)
    {
      set_stage (self, name, DFS_STAND_IN_DISCARDED);
      delete_at_provider (self, stand_in->id, NULL);
      return info;
    }
  set_stage (self, name, DFS_STAND_IN_PROMOTED);
  g_prefix_error (
      &failure,
      "The sandbox is restored, but other machines see it as %s until its next restore: ", name);
  dfs_report (context->name, self->old->name, failure);
  return g_steal_pointer (&stand_in);
}

/* Asks the provider whether the sandbox still exists, and whether it is still a stand-in. Any other
 * operation finds out by its own request, but a restore would bring a deleted one back. */
static gboolean
reconcile_with_provider (const Restore *self, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = self->context->provider;
  /* A restore that failed halfway may have deleted it, and can be tried again. */
  g_autoptr (json_object) unfinished =
      dfs_member_load (provider, self->old->name, self->old->id, DFS_MEMBER_RESTORING);
  if (unfinished != NULL)
    return TRUE;
  g_autoptr (DfsSandboxInfo) info = dfs_provider_ask (provider, self->old->id, cancellable, error);
  if (info == NULL)
    return FALSE;
  if (info->state == DFS_STATE_GONE)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, "Create a sandbox from the snapshot instead",
                     "Sandbox %s has been deleted", self->old->name);
  /* A promoted stand-in may have expired, and this sandbox have been made under the name since. */
  if (g_strcmp0 (info->name, self->old->name) == 0)
    dfs_stand_ins_forget_promoted (provider, self->old->name);
  return TRUE;
}

static gboolean
record_begin (const Restore *self, GError **error)
{
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (self->context->provider, self->old->name);
  dfs_sandbox_record_assign (record, self->old->id);
  dfs_sandbox_record_set (record, DFS_MEMBER_RESTORING, json_object_new_string (self->from->name));
  return dfs_sandbox_record_save (record, error);
}

static void
record_end (const Restore *self, const DfsSandboxInfo *info)
{
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (self->context->provider, self->old->name);
  dfs_sandbox_record_restore (record, info->id);
  dfs_own_network_write (record, self->context->provider, dfs_grants_have_list (record));
  dfs_sandbox_record_set (record, DFS_MEMBER_TTL_END,
                          self->ttl_end != 0 ? json_object_new_int64 (self->ttl_end) : NULL);
  dfs_sandbox_record_note_change (record, info);
  g_autoptr (GError) failure = NULL;
  if (!dfs_sandbox_record_save (record, &failure))
    dfs_report (self->context->name, self->old->name, failure);
}

/* An earlier release may have left a stand-in, which only a create gives its name back. */
gboolean
dfs_restore_is_in_place (DfsSandbox *sandbox)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  g_autofree char *promoted =
      dfs_stand_ins_find_promoted (context->provider, dfs_sandbox_get_name (sandbox));
  return context->adapter->restore != NULL && promoted == NULL;
}

gboolean
dfs_restore (DfsSandbox *sandbox, const char *snapshot, const DfsRestoreCalls *calls,
             GCancellable *cancellable, GError **error)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  g_autoptr (DfsSandboxInfo) old = dfs_sandbox_peek_info (sandbox);
  g_autoptr (DfsSnapshotInfo) from =
      dfs_snapshots_find (context->parts->snapshots, snapshot, cancellable, error);
  const Restore self = { context, calls, old, from, find_ttl_end (context, old) };
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  if (from == NULL || !reconcile_with_provider (&self, cancellable, error)
      || !dfs_file_lock_take (&lock, context->provider, old->name, DFS_LOCK_RESTORE, LOCK_EX,
                              DFS_OPERATION_TIMEOUT, cancellable, error)
      || !record_begin (&self, error))
    return FALSE;

  DfsCreateRequest request = request_for (&self, old->name);
  g_autoptr (DfsSandboxInfo) info =
      dfs_restore_is_in_place (sandbox)
          ? calls->create (context->provider, old->id, &request, cancellable, error)
          : replace (&self, cancellable, error);
  if (info == NULL)
    return FALSE;
  if (!g_str_equal (info->id, old->id))
    dfs_tombstones_add (context->provider->tombstones, DFS_KIND_SANDBOX, old->id);
  record_end (&self, info);
  dfs_lifecycle_set_details (dfs_sandbox_get_lifecycle (sandbox), info);
  dfs_sandbox_follow_id (sandbox);
  return TRUE;
}
