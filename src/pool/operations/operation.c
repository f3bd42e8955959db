#include "pool/operations/operation.h"

#include "base/report.h"
#include "pool/audit/log.h"
#include "pool/operations/inheritance.h"
#include "pool/operations/restore.h"
#include "pool/sandbox/grants.h"

/* One run of an operation. */
typedef struct
{
  DfsOp *op;
  DfsSandbox *sandbox;
  DfsLifecycle *lifecycle;
  const DfsPoolContext *context;
  DfsProvider *provider;
  const char *name;
  char *id; /* once the operation lock is held; %NULL in a create */
  GCancellable *cancellable;
} Run;

/* The calls that a restore is made of. */

static DfsSandboxInfo *
create_at_provider (DfsProvider *provider, const char *replaced_id, const DfsCreateRequest *request,
                    GCancellable *cancellable, GError **error)
{
  return replaced_id != NULL
             ? provider->adapter->restore (provider, replaced_id, request, cancellable, error)
             : provider->adapter->create (provider, request, cancellable, error);
}

static gboolean
delete_at_provider (const DfsPoolContext *context, const char *id, GCancellable *cancellable,
                    GError **error)
{
  if (!context->adapter->destroy (context->provider, id, cancellable, error))
    return FALSE;
  dfs_tombstones_add (context->provider->tombstones, DFS_KIND_SANDBOX, id);
  return TRUE;
}

static const DfsRestoreCalls restore_calls = { create_at_provider, delete_at_provider };

void
dfs_finish_restores (const DfsPoolContext *context, GPtrArray *infos, GCancellable *cancellable)
{
  dfs_stand_ins_resolve (context, infos, delete_at_provider, cancellable);
}

/* What each operation asks of the provider. */

static gboolean
send_pause (Run *run, GError **error)
{
  return dfs_gate_drain (dfs_sandbox_get_gate (run->sandbox), run->cancellable, error)
         && run->provider->adapter->pause (run->provider, run->id, run->cancellable, error);
}

static gboolean
send_idle_pause (Run *run, GError **error)
{
  dfs_sandbox_forget_inodes (run->sandbox);
  return dfs_sandbox_store (run->sandbox, DFS_MEMBER_IDLE, json_object_new_boolean (TRUE), error)
         && send_pause (run, error);
}

static gboolean
send_idle_resume (Run *run, GError **error)
{
  if (!run->provider->adapter->resume (run->provider, run->id, run->cancellable, error))
    return FALSE;
  dfs_lifecycle_note_accepted (run->lifecycle, NULL);
  return dfs_gate_ping (dfs_sandbox_get_gate (run->sandbox), run->cancellable, error);
}

static gboolean
send_resume (Run *run, GError **error)
{
  dfs_sandbox_forget_inodes (run->sandbox);
  return send_idle_resume (run, error);
}

static gboolean
send_ttl (Run *run, GError **error)
{
  guint ttl = run->op->ttl;
  if (ttl == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give 1 or more seconds, or use {rm}",
                     "A TTL cannot be 0");
  if (!run->provider->adapter->set_ttl (run->provider, run->id, ttl, run->cancellable, error))
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (run->sandbox);
  info->expires = dfs_real_time () / G_USEC_PER_SEC + ttl;
  g_autoptr (GError) failure = NULL;
  if (!dfs_sandbox_store (run->sandbox, DFS_MEMBER_TTL_END, json_object_new_int64 (info->expires),
                          &failure))
    dfs_report (run->context->name, run->name, failure);
  dfs_lifecycle_set_details (run->lifecycle, info);
  dfs_fetcher_expire (run->context->sandbox_list);
  return TRUE;
}

static gboolean
send_snapshot (Run *run, GError **error)
{
  DfsSnapshots *snapshots = run->context->parts->snapshots;
  g_autofree char *name =
      dfs_snapshots_reserve (snapshots, run->name, run->op->name, run->cancellable, error);
  if (name == NULL)
    return FALSE;
  DfsSnapshotInfo *info = run->provider->adapter->snapshot (run->provider, run->id, name,
                                                            run->op->ttl, run->cancellable, error);
  run->op->snapshot_name = info != NULL ? g_strdup (name) : NULL;
  dfs_snapshots_complete (snapshots, name, info);
  return run->op->snapshot_name != NULL;
}

/* The copy's own create sends the request. This keeps the source as it is meanwhile. */
static gboolean
send_fork (Run *run, GError **error)
{
  DfsCreateOptions options = { .name = run->op->name, .ttl = run->op->ttl };
  g_autoptr (DfsSandbox) copy =
      dfs_create_sandbox (run->context->parts, &options, run->sandbox, run->cancellable, error);
  if (copy == NULL || !dfs_sandbox_wait_ready (copy, run->cancellable, error))
    return FALSE;
  run->op->fork = g_steal_pointer (&copy);
  return TRUE;
}

static gboolean
send_restore (Run *run, GError **error)
{
  return dfs_restore (run->sandbox, run->op->name, &restore_calls, run->cancellable, error);
}

/* The record tells whoever sees it go first that this is no loss. */
static gboolean
delete_on_record (Run *run, const char *id, GError **error)
{
  dfs_sandbox_store (run->sandbox, DFS_MEMBER_DELETING, json_object_new_boolean (TRUE), NULL);
  if (!delete_at_provider (run->context, id, run->cancellable, error))
    {
      dfs_sandbox_store (run->sandbox, DFS_MEMBER_DELETING, NULL, NULL);
      return FALSE;
    }
  dfs_stand_ins_discard_all (run->provider, run->name);
  return TRUE;
}

static gboolean
send_drop_inherited (Run *run, GError **error)
{
  return dfs_inheritance_drop (run->sandbox, run->cancellable, error);
}

static gboolean
send_expire (Run *run, GError **error)
{
  if (dfs_sandbox_peek_state (run->sandbox) != DFS_STATE_GONE)
    {
      if (!dfs_start_find_id (run->sandbox, run->cancellable, error))
        return FALSE;
      g_autofree char *id = dfs_sandbox_dup_id (run->sandbox);
      if (id != NULL && !delete_on_record (run, id, error))
        return FALSE;
      dfs_inheritance_forget (run->sandbox);
    }
  dfs_roster_remove_gone (run->context->parts->roster, run->sandbox);
  return TRUE;
}

static gboolean
send_delete (Run *run, GError **error)
{
  dfs_lifecycle_set_deleting (run->lifecycle, TRUE);
  if (dfs_lifecycle_wait_for_id (run->lifecycle, run->cancellable, error)
      && send_expire (run, error))
    return TRUE;
  dfs_lifecycle_set_deleting (run->lifecycle, FALSE);
  return FALSE;
}

static gboolean
send_create (Run *run, GError **error)
{
  DfsStart *start = run->op->start;
  gboolean marked = FALSE;
  if (start->from != NULL && !dfs_inheritance_expect (run->sandbox, &marked, error))
    return FALSE;
  g_autoptr (DfsSandboxInfo) info =
      start->source_id != NULL
          ? run->provider->adapter->fork (run->provider, start->source_id, &start->request,
                                          run->cancellable, error)
          : create_at_provider (run->provider, NULL, &start->request, run->cancellable, error);
  if (marked
      && (dfs_error_is (*error, DFS_ERROR_EXISTS) || dfs_error_is (*error, DFS_ERROR_CAPACITY)))
    dfs_inheritance_forget (run->sandbox);
  return info != NULL && dfs_start_finish (start, info, run->cancellable, error);
}

static void
refresh_after_restore (DfsSandbox *sandbox)
{
  dfs_sandbox_refresh (sandbox);
  dfs_fetcher_nudge (dfs_sandbox_get_context (sandbox)->sandbox_list);
}

/* The table. */

typedef enum
{
  IS_USE = 1 << 0,        /* resumes an idle sandbox first, and resets the idle timer */
  BARRIER = 1 << 1,       /* pending changes are sent first */
  HOLDS_CHANGES = 1 << 2, /* new changes wait until it has ended */
  EXCLUDES_JOBS = 1 << 3, /* gets EBUSY while an exec or a terminal runs */
  NEVER_WAITS = 1 << 4,   /* gets EBUSY at once while another operation runs */
  DELETES = 1 << 5,       /* works in any state, also during our own create */
  ENDS_IDLE = 1 << 6,     /* if the sandbox runs afterwards, it is not idle */
} Flag;

typedef struct
{
  const char *event; /* nullable: its name in the audit log */
  gboolean (*send) (Run *run, GError **error);
  DfsOperation transition; /* how it moves the state */
  Flag flags;
  DfsCapability capability;
  const char *verb; /* what an adapter without that capability cannot do */
  /* Nullable. It may wait for the kernel, so it runs after the operation lock is released. */
  void (*update_cache) (DfsSandbox *sandbox);
  const char *if_attached; /* nullable: why it is refused for an attached sandbox */
  const char *remedy;
} Row;

static const Row rows[] = {
  [DFS_OP_CREATE] = { "create", send_create, .transition = DFS_OPERATION_CREATE },
  [DFS_OP_PAUSE] = { "pause", send_pause, DFS_OPERATION_PAUSE, IS_USE | BARRIER | EXCLUDES_JOBS,
                     DFS_CAN_PAUSE, "pause a sandbox", .update_cache = dfs_sandbox_end_leases },
  [DFS_OP_IDLE_PAUSE] = { "idle-pause", send_idle_pause, DFS_OPERATION_PAUSE,
                          NEVER_WAITS | ENDS_IDLE, DFS_CAN_PAUSE, .verb = "pause a sandbox" },
  [DFS_OP_RESUME] = { "resume", send_resume, DFS_OPERATION_RESUME, IS_USE | ENDS_IDLE,
                      DFS_CAN_PAUSE, "pause or resume a sandbox",
                      .update_cache = dfs_sandbox_expire_cache },
  [DFS_OP_IDLE_RESUME] = { "idle-resume", send_idle_resume, DFS_OPERATION_RESUME, ENDS_IDLE,
                           DFS_CAN_PAUSE, .verb = "pause or resume a sandbox" },
  [DFS_OP_TTL] = { "ttl", send_ttl, DFS_OPERATION_NONE, 0, DFS_CAN_MOVE_TTL,
                   "move a sandbox's expiry",
                   .if_attached = "The expiry of an attached sandbox is not ours to change",
                   .remedy = "Use the tool that made it, or fork it" },
  [DFS_OP_SNAPSHOT] = { "snapshot", send_snapshot, DFS_OPERATION_COPY, IS_USE | BARRIER,
                        DFS_CAN_SNAPSHOT, .verb = "make snapshots" },
  [DFS_OP_FORK] = { "fork", send_fork, DFS_OPERATION_COPY, IS_USE | BARRIER, DFS_CAN_FORK,
                    .verb = "fork a sandbox" },
  [DFS_OP_RESTORE] = { "restore", send_restore, DFS_OPERATION_RESTORE,
                       IS_USE | BARRIER | HOLDS_CHANGES, DFS_CAN_SNAPSHOT, "restore a snapshot",
                       refresh_after_restore,
                       "A restore would delete this attached sandbox, which is not ours",
                       "Create a sandbox from the snapshot instead" },
  [DFS_OP_DROP_INHERITED] = { NULL, send_drop_inherited, DFS_OPERATION_NONE, .flags = IS_USE },
  [DFS_OP_DELETE] = { "delete", send_delete, DFS_OPERATION_NONE, DELETES,
                      .if_attached = "An attached sandbox is not ours to delete" },
  [DFS_OP_EXPIRE] = { "expire", send_expire, DFS_OPERATION_NONE, DELETES,
                      .if_attached = "An attached sandbox is not ours to delete" },
};

/* The steps that all operations share. */

static gboolean
check_allowed (const Run *run, const Row *row, GError **error)
{
  if (row->if_attached != NULL && dfs_sandbox_is_attached (run->sandbox))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, row->remedy, "%s", row->if_attached);
  if (row->capability != 0
      && !dfs_context_require (run->context, row->capability, row->verb, error))
    return FALSE;
  if (run->op->kind != DFS_OP_RESTORE)
    return run->op->name == NULL || dfs_check_name (run->op->name, error);
  g_autoptr (DfsSnapshotInfo) from =
      dfs_snapshots_find (run->context->parts->snapshots, run->op->name, run->cancellable, error);
  return from != NULL;
}

/* Afterwards, the lifecycle reflects every earlier operation of any process. */
static gboolean
lock_and_catch_up (Run *run, const Row *row, DfsFileLock *out_lock, GError **error)
{
  gboolean is_create = row->transition == DFS_OPERATION_CREATE;
  if ((row->flags & DELETES) != 0 && dfs_lifecycle_get_standing (run->lifecycle).creating)
    return TRUE;
  if (!is_create && (row->flags & DELETES) == 0
      && !dfs_lifecycle_wait_created (run->lifecycle, run->cancellable, error))
    return FALSE;
  DfsWaker *waker = dfs_gate_get_waker (dfs_sandbox_get_gate (run->sandbox));
  if (!dfs_file_lock_take (out_lock, run->provider, run->name, DFS_LOCK_OPERATION, LOCK_EX,
                           (row->flags & NEVER_WAITS) != 0 ? 0 : DFS_OPERATION_TIMEOUT,
                           run->cancellable, error)
      || !dfs_waker_catch_up (waker, run->cancellable, error))
    return FALSE;
  run->id = dfs_sandbox_dup_id (run->sandbox);
  return (row->flags & DELETES) != 0 || dfs_sandbox_peek_state (run->sandbox) != DFS_STATE_GONE
         || dfs_lifecycle_check (run->lifecycle, error);
}

static gboolean
exclude_jobs (const Run *run, DfsFileLock *out_lock, GError **error)
{
  return dfs_file_lock_take (out_lock, run->provider, run->name, DFS_LOCK_JOBS, LOCK_EX, 0, NULL,
                             NULL)
         || dfs_fail (error, DFS_ERROR_INVALID_STATE,
                      "Wait for it, or take its id from {info} and {ctl kill ID}",
                      "Cannot pause %s while a job runs", run->name);
}

/* A restore goes ahead in a failed sandbox too, as long as no change waits to be sent. */
static gboolean
pass_barrier (const Run *run, GError **error)
{
  DfsState state = dfs_sandbox_peek_state (run->sandbox);
  gboolean is_stopped = run->op->kind == DFS_OP_RESTORE
                            ? state != DFS_STATE_RUNNING
                            : state == DFS_STATE_PAUSED || state == DFS_STATE_PAUSING;
  return dfs_sandbox_land_changes (run->sandbox, is_stopped, run->cancellable, error);
}

/* A fork and a restore pass on the sandbox's own variables, and no others. */
static gboolean
prepare_variables (const Run *run, GError **error)
{
  if (run->op->kind == DFS_OP_FORK)
    return dfs_inheritance_drop (run->sandbox, run->cancellable, error);
  return run->op->kind != DFS_OP_RESTORE || dfs_restore_is_in_place (run->sandbox)
         || dfs_inheritance_expect_restore (run->sandbox, run->op->name, run->cancellable, error);
}

/* A record that is about another id is left for the next list to sort out. */
static void
record_result (const Run *run, const Row *row)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (run->provider, run->name);
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (run->sandbox);
  if (dfs_sandbox_record_get (record, DFS_MEMBER_ID) == NULL
      && !dfs_sandbox_is_attached (run->sandbox))
    dfs_sandbox_record_assign (record, info->id);
  if (info->state == DFS_STATE_GONE || !dfs_sandbox_record_is_about (record, info->id))
    return;
  if ((row->flags & ENDS_IDLE) != 0 && info->state == DFS_STATE_RUNNING)
    dfs_sandbox_record_set (record, DFS_MEMBER_IDLE, NULL);
  dfs_sandbox_record_note_change (record, info);
  if (dfs_sandbox_record_save (record, NULL))
    dfs_waker_note_own_change (dfs_gate_get_waker (dfs_sandbox_get_gate (run->sandbox)), record);
}

static void
audit (const Run *run, const Row *row, const GError *failure)
{
  json_object *members = json_object_new_object ();
  const DfsOp *op = run->op;
  guint ttl = op->start != NULL ? op->start->request.ttl : op->ttl;
  if (op->name != NULL || op->snapshot_name != NULL)
    dfs_json_set_string (members, "name", op->snapshot_name ?: op->name);
  if (op->start != NULL && op->start->from != NULL)
    dfs_json_set_string (members, "from", op->start->from->name);
  if (op->start != NULL && op->start->template != NULL)
    dfs_json_set_string (members, "template", op->start->template);
  if (ttl != 0)
    dfs_json_set_int (members, "ttl", ttl);
  if (op->start != NULL)
    dfs_grants_describe_options (&op->start->network, members);
  dfs_audit (run->provider, run->name, DFS_AUDIT_ACTIONS, row->event, members, failure);
}

/* Returns whether the request was sent. A create counts as begun and requested from the start. */
static gboolean
run_locked (Run *run, const Row *row, GError **failure)
{
  gboolean begins = row->transition != DFS_OPERATION_NONE && run->op->kind != DFS_OP_CREATE;
  if (begins && !dfs_lifecycle_begin (run->lifecycle, row->transition, run->cancellable, failure))
    return FALSE;
  g_autoptr (DfsCache) held =
      (row->flags & HOLDS_CHANGES) != 0 ? dfs_sandbox_ref_cache (run->sandbox, NULL) : NULL;
  if (held != NULL)
    dfs_cache_hold_changes (held, TRUE);
  g_auto (DfsFileLock) no_jobs = DFS_NO_LOCK;
  g_auto (DfsFileLock) pausing = DFS_NO_LOCK;
  g_auto (DfsFileLock) no_polls = DFS_NO_LOCK;
  gboolean sends = ((row->flags & EXCLUDES_JOBS) == 0 || exclude_jobs (run, &no_jobs, failure))
                   && ((row->flags & BARRIER) == 0 || pass_barrier (run, failure))
                   && prepare_variables (run, failure)
                   && (row->transition != DFS_OPERATION_PAUSE
                       || dfs_sessions_stop (run->provider, run->name, &pausing, &no_polls,
                                             run->cancellable, failure));
  if (sends && begins)
    dfs_lifecycle_note_requested (run->lifecycle);
  if (sends)
    row->send (run, failure);
  if (sends && row->event != NULL)
    audit (run, row, *failure);
  if (run->op->kind == DFS_OP_CREATE)
    dfs_start_end (run->op->start, *failure);
  else if (begins)
    dfs_lifecycle_end (run->lifecycle, *failure);
  if (sends && (row->flags & DELETES) == 0)
    record_result (run, row);
  if (held != NULL)
    dfs_cache_hold_changes (held, FALSE);
  return sends;
}

static gboolean
run_step (const Run *run, DfsOpKind kind)
{
  Run step = *run;
  step.op = &(DfsOp){ .kind = kind };
  g_autoptr (GError) failure = NULL;
  run_locked (&step, &rows[kind], &failure);
  return failure == NULL;
}

/* Only a sandbox that runs can be asked for its variables. */
static gboolean
run_restore (Run *run, const Row *row, GError **failure)
{
  gboolean resumed = dfs_sandbox_peek_state (run->sandbox) == DFS_STATE_PAUSED
                     && dfs_context_can (run->context, DFS_CAN_PAUSE)
                     && !dfs_restore_is_in_place (run->sandbox) && run_step (run, DFS_OP_RESUME);
  gboolean sent = run_locked (run, row, failure);
  if (*failure != NULL && resumed)
    run_step (run, DFS_OP_PAUSE);
  return sent;
}

gboolean
dfs_operate (DfsSandbox *sandbox, DfsOp *op, GCancellable *cancellable, GError **error)
{
  const Row *row = &rows[op->kind];
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  Run run = { op,      sandbox,           dfs_sandbox_get_lifecycle (sandbox),
              context, context->provider, dfs_sandbox_get_name (sandbox),
              NULL,    cancellable };
  g_auto (DfsUse) use = DFS_NO_USE;
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  g_autoptr (GError) failure = NULL;
  gboolean locked =
      check_allowed (&run, row, &failure)
      && ((row->flags & IS_USE) == 0
          || dfs_gate_begin_use (dfs_sandbox_get_gate (sandbox), &use, cancellable, &failure))
      && lock_and_catch_up (&run, row, &lock, &failure);
  op->skipped = locked && op->is_needed != NULL && !op->is_needed (sandbox, cancellable);
  gboolean sent = locked && !op->skipped
                  && (op->kind == DFS_OP_RESTORE ? run_restore : run_locked) (&run, row, &failure);
  if (!locked && op->kind == DFS_OP_CREATE)
    dfs_start_end (op->start, failure);
  g_free (run.id);
  dfs_fd_clear (&lock);

  if (sent && failure != NULL && row->transition != DFS_OPERATION_COPY)
    dfs_fetcher_expire (context->sandbox_list);
  if (sent && row->update_cache != NULL)
    row->update_cache (sandbox);
  if (sent && (row->flags & DELETES) == 0)
    context->wake_timer (context->pool);
  if (dfs_sandbox_peek_state (sandbox) == DFS_STATE_GONE)
    {
      dfs_use_end (&use);
      dfs_roster_remove_gone_later (context->parts->roster);
      dfs_file_locks_remove (run.provider, run.name);
    }
  return failure == NULL || dfs_propagate (error, &failure);
}

gboolean
dfs_drop_inherited (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  if (!dfs_inheritance_is_marked (sandbox))
    return TRUE;
  return dfs_sandbox_catch_up (sandbox, cancellable, error)
         && (!dfs_inheritance_is_pending (sandbox)
             || dfs_operate (sandbox, &(DfsOp){ .kind = DFS_OP_DROP_INHERITED }, cancellable,
                             error));
}

/* A create goes on in the background once the provider has accepted it. */

static void
run_create (gpointer data, GCancellable *cancellable)
{
  g_autoptr (DfsStart) start = data;
  dfs_operate (start->sandbox, &(DfsOp){ .kind = DFS_OP_CREATE, .start = start }, cancellable,
               NULL);
  g_autoptr (GError) failure = NULL;
  if (dfs_lifecycle_get_standing (dfs_sandbox_get_lifecycle (start->sandbox)).abandoned
      && !dfs_operate (start->sandbox, &(DfsOp){ .kind = DFS_OP_DELETE }, cancellable, &failure))
    dfs_sandbox_fail (start->sandbox, &failure, NULL);
}

DfsSandbox *
dfs_create_sandbox (const DfsPoolParts *pool, const DfsCreateOptions *options, DfsSandbox *source,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsStart *start = dfs_start_new (pool, options, source, cancellable, &failure);
  if (start == NULL)
    {
      dfs_context_fail (pool->context, dfs_name_is_valid (options->name) ? options->name : NULL,
                        &failure, error);
      return NULL;
    }

  g_autoptr (DfsSandbox) sandbox = dfs_sandbox_ref (start->sandbox);
  /* With no thread it runs here. In a pool that has closed meanwhile, it ends at once. */
  if (!dfs_task_group_spawn (pool->context->graceful_tasks, run_create, start, NULL))
    run_create (start, pool->context->closing);
  return dfs_lifecycle_wait_accepted (dfs_sandbox_get_lifecycle (sandbox), cancellable, error)
             ? g_steal_pointer (&sandbox)
             : NULL;
}
