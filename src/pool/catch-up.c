#include "pool/catch-up.h"

#include "pool/parts.h"
#include "pool/sandbox/network.h"

static gboolean
sync_once (DfsPool *self, const char *name, GCancellable *cancellable, GError **error)
{
  const DfsPoolParts *parts = dfs_pool_get_parts (self);
  /* An earlier mount's journal may belong to a sandbox that has not been listed yet. */
  gboolean has_journals = dfs_leftovers_count (parts->leftovers) > 0;
  if (has_journals && g_cancellable_is_cancelled (parts->context->closing))
    return dfs_context_fail_closed (parts->context, error);
  if (has_journals && !dfs_pool_refresh (self, cancellable, error))
    return FALSE;
  g_autoptr (DfsSandbox) sandbox = dfs_roster_find (parts->roster, name);
  if (sandbox == NULL)
    return TRUE;
  DfsCacheStatus status = dfs_sandbox_get_cache_status (sandbox);
  if (!has_journals && status.pending_changes + status.refused_changes + status.open_files == 0)
    return TRUE;
  return dfs_sandbox_sync (sandbox, cancellable, error);
}

gboolean
dfs_pool_sync_sandbox (DfsPool *self, const char *name, GCancellable *cancellable, GError **error)
{
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      gboolean synced = sync_once (self, name, cancellable, &failure);
      /* A reload passes what is still pending to the pool's successor. */
      DfsPool *asked = self;
      if (!dfs_pool_follow_handovers (&self, cancellable, error))
        return FALSE;
      if (self == asked)
        return synced || dfs_propagate (error, &failure);
    }
}

static gboolean
agrees (const DfsSandboxInfo *known, const DfsSandboxInfo *seen)
{
  return g_strcmp0 (known->id, seen->id) == 0 && known->state == seen->state
         && ABS (known->expires - seen->expires) <= DFS_EXPIRY_SLACK_SECONDS;
}

void
dfs_pool_catch_up (DfsPool *self, const DfsSandboxInfo *seen, gboolean files_changed,
                   GCancellable *cancellable)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, NULL))
    return;
  const DfsPoolParts *parts = dfs_pool_get_parts (self);
  g_autoptr (DfsSandbox) sandbox = dfs_roster_find (parts->roster, seen->name);
  if (sandbox == NULL)
    {
      dfs_fetcher_expire (parts->context->sandbox_list);
      g_autoptr (DfsSandboxRecord) record =
          dfs_sandbox_record_read (parts->context->provider, seen->name);
      if (dfs_record_has_tunnel (record))
        dfs_pool_refresh (self, cancellable, NULL);
      return;
    }
  /* The sandbox's record tells of an operation. Only a list confirms a delete or a detach. */
  g_autofree char *old_id = dfs_sandbox_dup_id (sandbox);
  dfs_sandbox_catch_up (sandbox, cancellable, NULL);
  g_autoptr (DfsSandboxInfo) known = dfs_sandbox_peek_info (sandbox);
  if (g_strcmp0 (old_id, known->id) != 0)
    dfs_sandbox_refresh (sandbox);
  if (!agrees (known, seen))
    dfs_pool_refresh (self, cancellable, NULL);
  dfs_sandbox_wake_network (sandbox, files_changed);
  if (!files_changed)
    return;
  dfs_jobs_expire (dfs_sandbox_get_jobs (sandbox), TRUE);
  dfs_sandbox_expire_cache (sandbox);
}

void
dfs_pool_catch_up_snapshot (DfsPool *self, const DfsSnapshotInfo *info, gboolean deleted,
                            GCancellable *cancellable)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, NULL))
    return;
  const DfsPoolParts *parts = dfs_pool_get_parts (self);
  dfs_snapshots_note_change (parts->snapshots, info, deleted);
  dfs_expiry_wake (parts->expiry);
}

void
dfs_pool_expire_lists (DfsPool *self, GCancellable *cancellable)
{
  if (!dfs_pool_follow_handovers (&self, cancellable, NULL))
    return;
  const DfsPoolParts *parts = dfs_pool_get_parts (self);
  dfs_fetcher_expire (parts->context->sandbox_list);
  dfs_snapshots_expire (parts->snapshots);
}
