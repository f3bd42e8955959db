#include "pool/audit/log.h"
#include "pool/sandbox/sandbox-private.h"

struct DfsSandbox
{
  const DfsPoolContext *context;
  DfsGate *gate;
  DfsLifecycle *lifecycle; /* the gate's */
  DfsRemote *remote;
  DfsJobs *jobs;
  DfsListeners *listeners;
  DfsKeeper *keeper;
  guint64 serial;
  DfsAttachment *attachment; /* nullable */
  atomic_bool recorded;

  GMutex lock;     /* for all that follows */
  DfsCache *cache; /* NULL until its first use, and after the close */
  gboolean cache_closed;
};

static void
note_job_ended (const DfsStarted *job, gboolean watched, gpointer self)
{
  dfs_sandbox_expire_cache (self);
  if (!watched)
    return;
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "id", job->id);
  dfs_json_set_string (members, "name", job->name);
  dfs_json_set_int (members, "exit_code", job->exit_code);
  dfs_audit (dfs_sandbox_get_provider (self), dfs_sandbox_get_name (self), DFS_AUDIT_ACTIONS,
             "exit", members, NULL);
}

/* What the waker asks of us. */

static gpointer
ref_owner (gpointer self)
{
  return dfs_sandbox_ref (self);
}

static void
unref_owner (gpointer self)
{
  dfs_sandbox_unref (self);
}

static gboolean
resume_idle (gpointer self, GCancellable *cancellable, GError **error)
{
  return dfs_sandbox_get_context (self)->resume_idle (self, cancellable, error);
}

static void
refresh_after_restore (gpointer data, GCancellable *cancellable G_GNUC_UNUSED)
{
  g_autoptr (DfsSandbox) self = data;
  dfs_sandbox_refresh (self);
  self->context->wake_timer (self->context->pool);
}

static void
changed_elsewhere (gpointer self, gboolean restored)
{
  if (!restored)
    {
      dfs_sandbox_forget_inodes (self);
      return;
    }
  dfs_sandbox_follow_id (self);
  if (!dfs_task_group_spawn (dfs_sandbox_get_context (self)->graceful_tasks, refresh_after_restore,
                             dfs_sandbox_ref (self), NULL))
    dfs_sandbox_unref (self);
}

static void
found_paused (gpointer self)
{
  dfs_fetcher_nudge (dfs_sandbox_get_context (self)->sandbox_list);
}

static const DfsOwnerHooks hooks = { ref_owner, unref_owner, resume_idle, changed_elsewhere,
                                     found_paused };

DfsSandbox *
dfs_sandbox_new (const DfsPoolContext *context, const DfsSandboxInfo *info,
                 const DfsAttachment *attachment, DfsGoneFunc gone, gpointer data)
{
  static atomic_ullong last_serial;
  DfsSandbox *self = g_atomic_rc_box_new0 (DfsSandbox);
  context->ref_pool (context->pool);
  self->context = context;
  self->gate = dfs_gate_new (context->provider, info, gone, data);
  self->lifecycle = dfs_gate_get_lifecycle (self->gate);
  self->remote = dfs_remote_new (self->gate, attachment != NULL ? attachment->root : NULL);
  if (context->cache_options == NULL)
    dfs_remote_share_probes (self->remote);
  self->jobs = dfs_jobs_new (self->remote, note_job_ended, self);
  self->listeners =
      dfs_listeners_new (context->tasks, context->name, dfs_gate_get_name (self->gate));
  self->keeper = dfs_keeper_new (self->gate, dfs_jobs_get_runner (self->jobs), context->tasks,
                                 context->cache_options != NULL);
  self->serial = ++last_serial;
  self->attachment = attachment != NULL ? dfs_attachment_copy (attachment) : NULL;
  g_mutex_init (&self->lock);
  dfs_waker_set_owner (dfs_gate_get_waker (self->gate), &hooks, self);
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
  dfs_listeners_free (self->listeners);
  dfs_keeper_free (self->keeper);
  dfs_jobs_free (self->jobs);
  dfs_remote_unref (self->remote);
  dfs_gate_unref (self->gate);
  g_clear_pointer (&self->attachment, dfs_attachment_free);
  self->context->unref_pool (self->context->pool);
  g_mutex_clear (&self->lock);
}

void
dfs_sandbox_unref (DfsSandbox *self)
{
  g_atomic_rc_box_release_full (self, sandbox_clear);
}

gboolean
dfs_sandbox_close (DfsSandbox *self)
{
  g_mutex_lock (&self->lock);
  self->cache_closed = TRUE;
  g_autoptr (DfsCache) cache = g_steal_pointer (&self->cache);
  g_mutex_unlock (&self->lock);

  dfs_listeners_close (self->listeners);
  dfs_keeper_close (self->keeper);
  DfsStanding standing = dfs_lifecycle_get_standing (self->lifecycle);
  DfsCloseMode mode = DFS_CLOSE_KEEP;
  if (standing.state == DFS_STATE_GONE)
    mode = standing.deleting ? DFS_CLOSE_DISCARD : DFS_CLOSE_RESCUE;
  gboolean kept = cache != NULL && dfs_cache_close (cache, mode);
  dfs_gate_close (self->gate);
  return kept;
}

const char *
dfs_sandbox_get_name (DfsSandbox *self)
{
  return dfs_gate_get_name (self->gate);
}

DfsProvider *
dfs_sandbox_get_provider (DfsSandbox *self)
{
  return dfs_sandbox_get_context (self)->provider;
}

DfsPool *
dfs_sandbox_get_pool (DfsSandbox *self)
{
  return self->context->pool;
}

const DfsPoolContext *
dfs_sandbox_get_context (DfsSandbox *self)
{
  return self->context;
}

DfsGate *
dfs_sandbox_get_gate (DfsSandbox *self)
{
  return self->gate;
}

DfsLifecycle *
dfs_sandbox_get_lifecycle (DfsSandbox *self)
{
  return self->lifecycle;
}

DfsJobs *
dfs_sandbox_get_jobs (DfsSandbox *self)
{
  return self->jobs;
}

DfsListeners *
dfs_sandbox_get_listeners (DfsSandbox *self)
{
  return self->listeners;
}

DfsKeeper *
dfs_sandbox_get_keeper (DfsSandbox *self)
{
  return self->keeper;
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

const DfsAttachment *
dfs_sandbox_get_attachment (DfsSandbox *self)
{
  return self->attachment;
}

gboolean
dfs_sandbox_is_attached (DfsSandbox *self)
{
  return self->attachment != NULL;
}

char *
dfs_sandbox_dup_id (DfsSandbox *self)
{
  return dfs_lifecycle_dup_id (self->lifecycle);
}

DfsState
dfs_sandbox_peek_state (DfsSandbox *self)
{
  return dfs_lifecycle_get_state (self->lifecycle);
}

DfsSandboxInfo *
dfs_sandbox_peek_info (DfsSandbox *self)
{
  return dfs_lifecycle_dup_info (self->lifecycle);
}

gboolean
dfs_sandbox_trusts_git (DfsSandbox *self)
{
  g_autoptr (json_object) trusted = dfs_sandbox_load (self, DFS_MEMBER_TRUST_GIT);
  return self->context->provider->trusts_git || json_object_get_boolean (trusted);
}

json_object *
dfs_sandbox_load (DfsSandbox *self, DfsMember member)
{
  g_autofree char *id = dfs_sandbox_dup_id (self);
  return dfs_member_load (self->context->provider, dfs_sandbox_get_name (self), id, member);
}

gboolean
dfs_sandbox_store (DfsSandbox *self, DfsMember member, json_object *value, GError **error)
{
  g_autofree char *id = dfs_sandbox_dup_id (self);
  return dfs_member_store (self->context->provider, dfs_sandbox_get_name (self), id, member, value,
                           error);
}

void
dfs_sandbox_ensure_record (DfsSandbox *self, gboolean may_write)
{
  if (self->recorded)
    return;
  g_autoptr (json_object) id = dfs_sandbox_load (self, DFS_MEMBER_ID);
  if (id == NULL && may_write)
    dfs_sandbox_store (self, DFS_MEMBER_DELETING, NULL, NULL);
  self->recorded = id != NULL || may_write;
}

gboolean
dfs_sandbox_catch_up (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  return dfs_waker_catch_up (dfs_gate_get_waker (self->gate), cancellable, error);
}

gboolean
dfs_sandbox_fail (DfsSandbox *self, GError **failure, GError **error)
{
  if (dfs_error_is (*failure, DFS_ERROR_NOT_FOUND))
    dfs_fetcher_expire (self->context->sandbox_list);
  return dfs_context_fail (self->context, dfs_sandbox_get_name (self), failure, error);
}

gboolean
dfs_sandbox_get_state (DfsSandbox *self, DfsState *out_state, GCancellable *cancellable,
                       GError **error)
{
  if (!dfs_lifecycle_get_standing (self->lifecycle).pinned
      && !dfs_fetcher_ensure (self->context->sandbox_list, DFS_FOREVER, cancellable, error))
    return FALSE;
  *out_state = dfs_sandbox_peek_state (self);
  return *out_state != DFS_STATE_GONE || dfs_gate_check_state (self->gate, error);
}

/* Someone else may have resumed it, and no command would find that out. */
static gboolean
may_have_recovered (DfsSandbox *self)
{
  DfsStanding standing = dfs_lifecycle_get_standing (self->lifecycle);
  return (standing.state == DFS_STATE_PAUSED || standing.state == DFS_STATE_ERROR)
         && !standing.pinned;
}

DfsCache *
dfs_sandbox_ref_cache (DfsSandbox *self, GError **error)
{
  if (may_have_recovered (self))
    dfs_fetcher_nudge (self->context->sandbox_list);

  DFS_LOCK (&self->lock);
  if (self->context->cache_options == NULL)
    dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Use a mount", "This program caches no files");
  else if (dfs_sandbox_peek_state (self) == DFS_STATE_GONE)
    dfs_gate_check_state (self->gate, error);
  else if (self->cache_closed)
    dfs_context_fail_closed (self->context, error);
  else
    {
      if (self->cache == NULL)
        self->cache = dfs_cache_new (self->remote, self->context->cache_options);
      return dfs_cache_ref (self->cache);
    }
  return NULL;
}

static DfsCache *
peek_cache (DfsSandbox *self)
{
  DFS_LOCK (&self->lock);
  return self->cache != NULL ? dfs_cache_ref (self->cache) : NULL;
}

gboolean
dfs_sandbox_was_used (DfsSandbox *self)
{
  g_autoptr (DfsProbe) probe = dfs_remote_peek_probe (self->remote);
  g_autoptr (DfsCache) cache = peek_cache (self);
  return probe != NULL || cache != NULL;
}

DfsCacheStatus
dfs_sandbox_get_cache_status (DfsSandbox *self)
{
  g_autoptr (DfsCache) cache = peek_cache (self);
  return cache != NULL ? dfs_cache_get_status (cache) : (DfsCacheStatus){ 0 };
}

static void
tell_cache (DfsSandbox *self, void (*func) (DfsCache *cache))
{
  g_autoptr (DfsCache) cache = peek_cache (self);
  if (cache != NULL)
    func (cache);
}

void
dfs_sandbox_expire_cache (DfsSandbox *self)
{
  tell_cache (self, dfs_cache_expire);
}

void
dfs_sandbox_end_leases (DfsSandbox *self)
{
  tell_cache (self, dfs_cache_end_leases);
}

void
dfs_sandbox_forget_inodes (DfsSandbox *self)
{
  tell_cache (self, dfs_cache_forget_inodes);
}

void
dfs_sandbox_follow_id (DfsSandbox *self)
{
  g_autoptr (DfsProbe) probe = dfs_remote_peek_probe (self->remote);
  if (probe != NULL)
    dfs_remote_expire_probe (self->remote, probe);
  tell_cache (self, dfs_cache_follow_id);
}

void
dfs_sandbox_discard (DfsSandbox *self)
{
  tell_cache (self, dfs_cache_discard);
}

void
dfs_sandbox_refresh (DfsSandbox *self)
{
  dfs_fetcher_expire (self->context->sandbox_list);
  tell_cache (self, dfs_cache_refresh);
  dfs_jobs_expire (self->jobs, TRUE);
}

gboolean
dfs_sandbox_sync (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (self->context->cache_options == NULL)
    return TRUE;
  /* Even a sandbox whose files were never used may have a journal from an earlier mount. */
  g_autoptr (DfsCache) cache = dfs_sandbox_ref_cache (self, error);
  return cache != NULL && dfs_cache_sync (cache, cancellable, error);
}

gboolean
dfs_sandbox_wait_ready (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_lifecycle_wait_created (self->lifecycle, cancellable, error))
    return FALSE;
  if (may_have_recovered (self)
      && !dfs_fetcher_ensure (self->context->sandbox_list, DFS_FOREVER, cancellable, error))
    return FALSE;
  return dfs_gate_wait_running (self->gate, cancellable, error);
}

gboolean
dfs_sandbox_land_changes (DfsSandbox *self, gboolean is_stopped, GCancellable *cancellable,
                          GError **error)
{
  DfsCacheStatus status = dfs_sandbox_get_cache_status (self);
  if (is_stopped && status.pending_changes + status.refused_changes == 0)
    return TRUE;
  return dfs_sandbox_wait_ready (self, cancellable, error)
         && dfs_sandbox_sync (self, cancellable, error);
}
