#include "gate/waker.h"

#include "base/single-flight.h"

enum
{
  NOT_CAUGHT_UP = -1,
};

struct DfsWaker
{
  DfsProvider *provider;
  DfsLifecycle *lifecycle;
  const char *name;
  _Atomic gint64 known_change; /* the time of the record's change that the lifecycle reflects */

  GMutex lock; /* for all that follows */
  const DfsOwnerHooks *hooks;
  gpointer owner;
  DfsSingleFlight catching_up;
  DfsSingleFlight resuming;
};

/* A reference to the owner, to the end of a scope. */
typedef struct
{
  const DfsOwnerHooks *hooks;
  gpointer data;
} Owner;

static void
owner_clear (Owner *owner)
{
  if (owner->data != NULL)
    owner->hooks->unref (owner->data);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Owner, owner_clear)

DfsWaker *
dfs_waker_new (DfsProvider *provider, DfsLifecycle *lifecycle)
{
  DfsWaker *self = g_new0 (DfsWaker, 1);
  self->provider = provider;
  self->lifecycle = lifecycle;
  self->name = dfs_lifecycle_get_name (lifecycle);
  /* A missing record has the time 0, so its removal by a delete must differ from where we start. */
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, self->name);
  self->known_change = dfs_sandbox_record_get_change_time (record) != 0 ? NOT_CAUGHT_UP : 0;
  g_mutex_init (&self->lock);
  dfs_single_flight_init (&self->catching_up, &self->lock);
  dfs_single_flight_init (&self->resuming, &self->lock);
  return self;
}

void
dfs_waker_free (DfsWaker *self)
{
  dfs_single_flight_clear (&self->catching_up);
  dfs_single_flight_clear (&self->resuming);
  g_mutex_clear (&self->lock);
  g_free (self);
}

void
dfs_waker_set_owner (DfsWaker *self, const DfsOwnerHooks *hooks, gpointer owner)
{
  g_mutex_lock (&self->lock);
  G_GNUC_UNUSED g_auto (Owner) old = { self->hooks, self->owner };
  self->hooks = hooks;
  self->owner = owner != NULL ? hooks->ref (owner) : NULL;
  g_mutex_unlock (&self->lock);
}

static Owner
ref_owner (DfsWaker *self)
{
  DFS_LOCK (&self->lock);
  return (Owner){ self->hooks, self->owner != NULL ? self->hooks->ref (self->owner) : NULL };
}

void
dfs_waker_note_own_change (DfsWaker *self, DfsSandboxRecord *record)
{
  self->known_change = dfs_sandbox_record_get_change_time (record);
}

gboolean
dfs_waker_is_replaced (DfsWaker *self, const char *id)
{
  return dfs_sandbox_record_is_replaced (self->provider, self->name, id);
}

static gboolean
says_idle (DfsWaker *self, DfsSandboxRecord *record)
{
  g_autofree char *id = dfs_lifecycle_dup_id (self->lifecycle);
  return dfs_sandbox_record_get (record, DFS_MEMBER_IDLE) != NULL
         && dfs_sandbox_record_is_about (record, id);
}

static gboolean
has_news (DfsWaker *self, DfsSandboxRecord *record)
{
  return dfs_sandbox_record_get_change_time (record) != self->known_change;
}

gboolean
dfs_waker_is_idle (DfsWaker *self)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (self->provider, self->name);
  return says_idle (self, record);
}

gboolean
dfs_waker_may_wake (DfsWaker *self)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (self->provider, self->name);
  g_autoptr (DfsSandboxInfo) known = dfs_lifecycle_dup_info (self->lifecycle);
  return says_idle (self, record)
         || (has_news (self, record) && !dfs_sandbox_record_agrees (record, known));
}

/* Returns: (transfer full): the record, once no restore is replacing the sandbox */
static DfsSandboxRecord *
read_after_restore (DfsWaker *self, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  if (dfs_file_lock_is_held (self->provider, self->name, DFS_LOCK_RESTORE)
      && !dfs_file_lock_take (&lock, self->provider, self->name, DFS_LOCK_RESTORE, LOCK_SH,
                              DFS_OPERATION_TIMEOUT, cancellable, error))
    return NULL;
  return dfs_sandbox_record_read (self->provider, self->name);
}

static gboolean
follow_record (DfsWaker *self, const Owner *owner, DfsSandboxRecord *record,
               GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandboxInfo) known = dfs_lifecycle_dup_info (self->lifecycle);
  gboolean restored = dfs_sandbox_record_lists (record, DFS_MEMBER_EARLIER_IDS, known->id);
  if (known->id != NULL && known->state != DFS_STATE_GONE && has_news (self, record)
      && !dfs_sandbox_record_agrees (record, known))
    {
      const char *id = restored ? dfs_sandbox_record_get_string (record, DFS_MEMBER_ID) : known->id;
      gint64 asked = dfs_monotonic_time ();
      g_autoptr (GError) failure = NULL;
      g_autoptr (DfsSandboxInfo) info =
          dfs_provider_ask (self->provider, id ?: known->id, cancellable, &failure);
      /* With the same id, the request that comes next can find out for itself. */
      if (info == NULL && (restored || dfs_error_is_cancelled (failure)))
        return dfs_propagate (error, &failure);
      /* Yet another restore has begun. Follow this one now, and that one at the next call. */
      if (info != NULL && info->state == DFS_STATE_GONE && dfs_waker_is_replaced (self, info->id))
        info->state = DFS_STATE_PROVISIONING;
      if (info != NULL && dfs_lifecycle_follow (self->lifecycle, known->id, info, asked)
          && (restored || (known->state != info->state && info->state == DFS_STATE_RUNNING)))
        owner->hooks->changed_elsewhere (owner->data, restored);
    }
  dfs_waker_note_own_change (self, record);
  return TRUE;
}

/* Returns: (transfer full): the record that the lifecycle now reflects */
static DfsSandboxRecord *
catch_up (DfsWaker *self, const Owner *owner, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandboxRecord) record = read_after_restore (self, cancellable, error);
  if (record == NULL || !has_news (self, record))
    return g_steal_pointer (&record);

  DFS_LOCK (&self->lock);
  if (!dfs_single_flight_wait (&self->catching_up, DFS_FOREVER, cancellable, error))
    return NULL;
  g_autoptr (GError) failure = NULL;
  dfs_single_flight_begin (&self->catching_up);
  /* An operation of ours holds the operation lock, so it has caught up, and it sets the state. */
  if (!dfs_lifecycle_get_standing (self->lifecycle).operating)
    follow_record (self, owner, record, cancellable, &failure);
  dfs_single_flight_end (&self->catching_up, failure);
  return failure == NULL || dfs_propagate (error, &failure) ? g_steal_pointer (&record) : NULL;
}

gboolean
dfs_waker_catch_up (DfsWaker *self, GCancellable *cancellable, GError **error)
{
  g_auto (Owner) owner = ref_owner (self);
  g_autoptr (DfsSandboxRecord) record =
      owner.data != NULL ? catch_up (self, &owner, cancellable, error) : NULL;
  return owner.data == NULL || record != NULL;
}

/* One thread at a time resumes it. A second one could be left waiting for the operation lock while
 * the holder of that lock waits for its write to be sent. */
static gboolean
resume_if_idle (DfsWaker *self, const Owner *owner, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (!dfs_single_flight_wait (&self->resuming, DFS_FOREVER, cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  dfs_single_flight_begin (&self->resuming);
  if (dfs_waker_is_idle (self))
    owner->hooks->resume_idle (owner->data, cancellable, &failure);
  dfs_single_flight_end (&self->resuming, failure);
  return failure == NULL || dfs_propagate (error, &failure);
}

gboolean
dfs_waker_begin_use (DfsWaker *self, DfsUse *out_use, GCancellable *cancellable, GError **error)
{
  g_auto (Owner) owner = ref_owner (self);
  if (owner.data == NULL || dfs_lifecycle_get_state (self->lifecycle) == DFS_STATE_GONE)
    return TRUE;
  if (!dfs_file_lock_take (out_use, self->provider, self->name, DFS_LOCK_USE, LOCK_SH,
                           DFS_OPERATION_TIMEOUT, cancellable, error))
    return FALSE;
  g_autoptr (DfsSandboxRecord) record = catch_up (self, &owner, cancellable, error);
  if (record == NULL)
    return FALSE;
  if (says_idle (self, record))
    return resume_if_idle (self, &owner, cancellable, error)
           && dfs_waker_catch_up (self, cancellable, error);
  DfsStanding standing = dfs_lifecycle_get_standing (self->lifecycle);
  if (standing.state == DFS_STATE_PAUSED && !standing.pinned)
    owner.hooks->found_paused (owner.data);
  return TRUE;
}
