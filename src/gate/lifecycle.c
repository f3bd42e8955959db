#include "gate/lifecycle.h"

#include "base/single-flight.h"

#define QUESTION_INTERVAL DFS_SECONDS (1)
#define LONGEST_TRANSITION DFS_SECONDS (180)

struct DfsLifecycle
{
  char *pool;

  GMutex lock; /* for all that follows, except the name in info, which never changes */
  GCond changed;
  DfsSandboxInfo *info;
  DfsPhase phase;
  DfsOperation operation;
  DfsState before; /* the state at the operation's request */
  gint64 change_time;
  guint64 transitions;
  DfsSingleFlight asking;
  gint64 next_question; /* when the provider may next be asked about a transition */

  GError *create_failure;
  gboolean create_refused; /* that failure left nothing of ours at the provider */
  gboolean abandoned;

  GPtrArray *job_ids;
  gboolean deleting;
  gboolean closed;
  DfsGoneFunc gone;
  gpointer gone_data;
};

DfsLifecycle *
dfs_lifecycle_new (const char *pool, const DfsSandboxInfo *info, DfsGoneFunc gone, gpointer data)
{
  DfsLifecycle *self = g_new (DfsLifecycle, 1);
  *self = (DfsLifecycle){ .pool = g_strdup (pool),
                          .info = dfs_sandbox_info_copy (info),
                          .job_ids = g_ptr_array_new_with_free_func (g_free),
                          .gone = gone,
                          .gone_data = data };
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  dfs_single_flight_init (&self->asking, &self->lock);
  return self;
}

void
dfs_lifecycle_free (DfsLifecycle *self)
{
  g_free (self->pool);
  dfs_sandbox_info_free (self->info);
  g_clear_error (&self->create_failure);
  g_ptr_array_unref (self->job_ids);
  dfs_single_flight_clear (&self->asking);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self);
}

void
dfs_lifecycle_close (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  self->closed = TRUE;
  g_cond_broadcast (&self->changed);
}

const char *
dfs_lifecycle_get_name (DfsLifecycle *self)
{
  return self->info->name;
}

char *
dfs_lifecycle_dup_id (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  return g_strdup (self->info->id);
}

DfsState
dfs_lifecycle_get_state (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  return self->info->state;
}

DfsSandboxInfo *
dfs_lifecycle_dup_info (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  return dfs_sandbox_info_copy (self->info);
}

static gboolean
is_pinned (DfsLifecycle *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return self->phase != DFS_PHASE_FOLLOWING || self->info->state == DFS_STATE_GONE;
}

static gboolean
is_operating (DfsLifecycle *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return self->phase != DFS_PHASE_FOLLOWING && self->phase != DFS_PHASE_FAILED;
}

static gboolean
takes_commands (DfsLifecycle *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  return self->info->state == DFS_STATE_RUNNING
         || (self->info->state == DFS_STATE_PROVISIONING && self->phase == DFS_PHASE_ANSWERING);
}

DfsStanding
dfs_lifecycle_get_standing (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  return (DfsStanding){ .state = self->info->state,
                        .pinned = is_pinned (self),
                        .operating = is_operating (self),
                        .creating = self->operation == DFS_OPERATION_CREATE,
                        .takes_commands = takes_commands (self),
                        .abandoned = self->abandoned,
                        .deleting = self->deleting,
                        .closed = self->closed,
                        .change_time = self->change_time,
                        .transitions = self->transitions };
}

static gboolean
fail_paused (DfsLifecycle *self, DfsState state, GError **error)
{
  return dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is %s", self->info->name,
                   dfs_state_name (state));
}

static gboolean
check (DfsLifecycle *self, GError **error)
{
  DFS_ASSERT_LOCKED (&self->lock);
  const DfsSandboxInfo *info = self->info;
  if (info->state == DFS_STATE_GONE)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "Sandbox %s was deleted or has expired",
                     info->name);
  if (self->closed)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Open the path again",
                     "Pool %s was unmounted or reloaded", self->pool);
  if (info->state == DFS_STATE_ERROR)
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Remove it with {rm} and make a new one",
                     "Sandbox %s has failed: %s", info->name,
                     info->reason != NULL ? info->reason : "no reason was given");
  /* A pause of ours whose reply was lost also leaves it pausing, and may never have begun. */
  if (info->state == DFS_STATE_PAUSED || (info->state == DFS_STATE_PAUSING && is_pinned (self)))
    return fail_paused (self, info->state, error);
  return TRUE;
}

gboolean
dfs_lifecycle_check (DfsLifecycle *self, GError **error)
{
  DFS_LOCK (&self->lock);
  return check (self, error);
}

static void
replace_string (char **field, const char *value)
{
  char *copy = g_strdup (value);
  g_free (*field);
  *field = copy;
}

/* Every change of state comes through here. */
static void
set_state (DfsLifecycle *self, DfsState state, const char *reason)
{
  DFS_ASSERT_LOCKED (&self->lock);
  g_cond_broadcast (&self->changed);
  if (self->info->state == DFS_STATE_GONE)
    return;
  self->transitions += self->info->state != state;
  self->info->state = state;
  replace_string (&self->info->reason, reason);
}

/* For a change that we are sure of. Answers to earlier questions must not undo it. */
static void
enter (DfsLifecycle *self, DfsTransition next, const char *reason)
{
  self->phase = next.phase;
  self->change_time = dfs_monotonic_time ();
  set_state (self, next.state, reason);
}

static void
note_gone (DfsLifecycle *self)
{
  if (self->info->state != DFS_STATE_GONE && !self->closed && self->gone != NULL)
    self->gone (self->gone_data);
  set_state (self, DFS_STATE_GONE, NULL);
}

static void
set_stop (DfsLifecycle *self, const DfsSandboxInfo *info)
{
  self->info->stopped = info->stopped;
  replace_string (&self->info->stop_cause, info->stop_cause);
}

void
dfs_lifecycle_note_stop (DfsLifecycle *self, const DfsSandboxInfo *info)
{
  DFS_LOCK (&self->lock);
  if (g_strcmp0 (info->id, self->info->id) == 0 && info->stopped > self->info->stopped)
    set_stop (self, info);
}

static void
set_details (DfsLifecycle *self, const DfsSandboxInfo *info)
{
  DFS_ASSERT_LOCKED (&self->lock);
  if (g_strcmp0 (info->id, self->info->id) != 0 || info->stopped > self->info->stopped)
    set_stop (self, info);
  if (g_strcmp0 (info->id, self->info->id) != 0 || info->network != DFS_NETWORK_UNKNOWN)
    self->info->network = info->network;
  if (info->id != NULL)
    replace_string (&self->info->id, info->id);
  if (info->template != NULL)
    replace_string (&self->info->template, info->template);
  if (info->created != 0)
    self->info->created = info->created;
  self->info->expires = info->expires;
}

void
dfs_lifecycle_set_details (DfsLifecycle *self, const DfsSandboxInfo *info)
{
  DFS_LOCK (&self->lock);
  set_details (self, info);
  self->change_time = dfs_monotonic_time ();
  g_cond_broadcast (&self->changed);
}

void
dfs_lifecycle_observe (DfsLifecycle *self, const DfsSandboxInfo *info, gint64 asked)
{
  DFS_LOCK (&self->lock);
  if (is_pinned (self) || asked < self->change_time || g_strcmp0 (info->id, self->info->id) != 0)
    return;
  set_details (self, info);
  if (info->state == DFS_STATE_GONE)
    note_gone (self);
  else
    set_state (self, info->state, info->reason);
}

gboolean
dfs_lifecycle_follow (DfsLifecycle *self, const char *id, const DfsSandboxInfo *info, gint64 asked)
{
  DFS_LOCK (&self->lock);
  if (is_operating (self) || g_strcmp0 (id, self->info->id) != 0
      || (asked < self->change_time && g_str_equal (id, info->id)))
    return FALSE;
  set_details (self, info);
  if (info->state == DFS_STATE_GONE)
    note_gone (self);
  else
    enter (self, (DfsTransition){ DFS_PHASE_FOLLOWING, info->state }, info->reason);
  return TRUE;
}

void
dfs_lifecycle_learn (DfsLifecycle *self, const char *id, const GError *failure)
{
  DFS_LOCK (&self->lock);
  if (g_strcmp0 (id, self->info->id) != 0)
    return;
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    note_gone (self);
  else if (dfs_error_is (failure, DFS_ERROR_PAUSED) && !is_pinned (self))
    enter (self, (DfsTransition){ DFS_PHASE_FOLLOWING, DFS_STATE_PAUSED }, NULL);
}

static gboolean
wait_for_change (DfsLifecycle *self, gint64 deadline, GCancellable *cancellable, GError **error)
{
  return dfs_cond_wait (&self->changed, &self->lock, deadline, cancellable, error);
}

/* Releases the lock meanwhile. */
static gboolean
ask_provider (DfsLifecycle *self, DfsAskFunc ask, gpointer data, GCancellable *cancellable,
              GError **error)
{
  DFS_ASSERT_LOCKED (&self->lock);
  if (self->asking.running)
    return dfs_single_flight_wait (&self->asking, DFS_FOREVER, cancellable, error);
  g_autofree char *id = g_strdup (self->info->id);
  gint64 asked = dfs_monotonic_time ();
  dfs_single_flight_begin (&self->asking);
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandboxInfo) info = ask (id, data, cancellable, &failure);
  if (info != NULL)
    dfs_lifecycle_observe (self, info, asked);
  else
    dfs_lifecycle_learn (self, id, failure);
  dfs_single_flight_end (&self->asking, failure);

  self->next_question = dfs_monotonic_time () + QUESTION_INTERVAL;
  if (info == NULL)
    return dfs_propagate (error, &failure);
  return self->info->state != DFS_STATE_PAUSING || fail_paused (self, DFS_STATE_PAUSING, error);
}

gboolean
dfs_lifecycle_wait_running (DfsLifecycle *self, DfsAskFunc ask, gpointer data,
                            GCancellable *cancellable, GError **error)
{
  gint64 deadline = dfs_monotonic_time () + LONGEST_TRANSITION;
  DFS_LOCK (&self->lock);
  while (check (self, error))
    {
      gint64 now = dfs_monotonic_time ();
      if (takes_commands (self))
        return TRUE;
      /* Our own operations have deadlines of their own. */
      if (!is_pinned (self) && now >= deadline)
        return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "Sandbox %s is still %s",
                         self->info->name, dfs_state_name (self->info->state));

      gint64 until = is_pinned (self) ? DFS_FOREVER : MIN (self->next_question, deadline);
      if (!(now >= until ? ask_provider (self, ask, data, cancellable, error)
                         : wait_for_change (self, until, cancellable, error)))
        break;
    }
  return FALSE;
}

static gboolean
fail_as_create_did (DfsLifecycle *self, GError **error)
{
  g_propagate_error (error, g_error_copy (self->create_failure));
  return FALSE;
}

gboolean
dfs_lifecycle_wait_accepted (DfsLifecycle *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  g_autoptr (GError) cancelled = NULL;
  while (self->operation == DFS_OPERATION_CREATE && self->phase == DFS_PHASE_REQUESTED)
    {
      self->abandoned = cancelled != NULL;
      if (self->abandoned)
        return dfs_propagate (error, &cancelled);
      wait_for_change (self, DFS_FOREVER, cancellable, &cancelled);
    }
  return !self->create_refused || fail_as_create_did (self, error);
}

gboolean
dfs_lifecycle_wait_for_id (DfsLifecycle *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->operation == DFS_OPERATION_CREATE && self->info->id == NULL)
    if (!wait_for_change (self, DFS_FOREVER, cancellable, error))
      return FALSE;
  return TRUE;
}

gboolean
dfs_lifecycle_wait_created (DfsLifecycle *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->operation == DFS_OPERATION_CREATE && !self->closed)
    if (!wait_for_change (self, DFS_FOREVER, cancellable, error))
      return FALSE;
  if (self->create_failure == NULL)
    return TRUE;

  /* These causes say more than that the sandbox has failed. */
  static const DfsError telling[] = { DFS_ERROR_CAPACITY, DFS_ERROR_INVALID_REQUEST,
                                      DFS_ERROR_DENIED, DFS_ERROR_EXISTS };
  for (gsize i = 0; i < G_N_ELEMENTS (telling); i++)
    if (dfs_error_is (self->create_failure, telling[i]))
      return fail_as_create_did (self, error);
  return check (self, error);
}

void
dfs_lifecycle_begin_create (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  g_assert (self->operation == DFS_OPERATION_NONE && self->change_time == 0);
  self->operation = DFS_OPERATION_CREATE;
  enter (self, dfs_transition_on_request (self->operation, self->info->state), NULL);
}

gboolean
dfs_lifecycle_begin (DfsLifecycle *self, DfsOperation operation, GCancellable *cancellable,
                     GError **error)
{
  g_assert (operation != DFS_OPERATION_NONE && operation != DFS_OPERATION_CREATE);
  if (!dfs_lifecycle_wait_created (self, cancellable, error))
    return FALSE;
  DFS_LOCK (&self->lock);
  if (self->operation != DFS_OPERATION_NONE)
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Try again when that has ended",
                     "Sandbox %s is busy with another operation", self->info->name);
  if (operation == DFS_OPERATION_PAUSE && self->job_ids->len > 0)
    return dfs_fail (
        error, DFS_ERROR_INVALID_STATE, "Wait for it, or take its id from {info} and {ctl kill ID}",
        "Cannot pause %s while job %s runs", self->info->name, (char *) self->job_ids->pdata[0]);
  /* One that did not answer after its last resume may be tried again: it holds a user's files. */
  DfsState state = self->info->state;
  if (operation == DFS_OPERATION_RESUME
      && (state == DFS_STATE_GONE || (state == DFS_STATE_ERROR && self->phase != DFS_PHASE_FAILED)))
    return check (self, error);
  self->operation = operation;
  return TRUE;
}

void
dfs_lifecycle_note_requested (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  g_assert (self->operation != DFS_OPERATION_NONE);
  g_assert (self->phase == DFS_PHASE_FOLLOWING || self->phase == DFS_PHASE_FAILED);
  self->before = self->info->state;
  enter (self, dfs_transition_on_request (self->operation, self->before), NULL);
}

void
dfs_lifecycle_note_accepted (DfsLifecycle *self, const char *id)
{
  DFS_LOCK (&self->lock);
  g_assert (self->phase == DFS_PHASE_REQUESTED || self->phase == DFS_PHASE_ACCEPTED);
  if (id != NULL)
    replace_string (&self->info->id, id);
  enter (self, (DfsTransition){ DFS_PHASE_ACCEPTED, self->info->state }, NULL);
}

void
dfs_lifecycle_note_answering (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  g_assert (self->operation == DFS_OPERATION_CREATE && self->phase == DFS_PHASE_ACCEPTED);
  enter (self, (DfsTransition){ DFS_PHASE_ANSWERING, self->info->state }, NULL);
}

DfsState
dfs_lifecycle_end (DfsLifecycle *self, const GError *failure)
{
  DFS_LOCK (&self->lock);
  DfsOperation operation = self->operation;
  g_assert (operation != DFS_OPERATION_NONE);
  self->operation = DFS_OPERATION_NONE;
  g_cond_broadcast (&self->changed);
  if (!is_operating (self))
    return self->info->state; /* it sent no request */

  DfsTransition next = dfs_transition_on_end (operation, self->before, self->phase, failure);
  if (operation == DFS_OPERATION_CREATE && failure != NULL)
    {
      self->create_failure = g_error_copy (failure);
      self->create_refused = next.state == DFS_STATE_GONE;
    }
  enter (self, next, next.phase == DFS_PHASE_FAILED && failure != NULL ? failure->message : NULL);
  return self->info->state;
}

gboolean
dfs_lifecycle_begin_job (DfsLifecycle *self, const char *job_id, GError **error)
{
  DFS_LOCK (&self->lock);
  if (self->operation == DFS_OPERATION_PAUSE)
    return fail_paused (self, DFS_STATE_PAUSING, error);
  g_ptr_array_add (self->job_ids, g_strdup (job_id));
  return TRUE;
}

void
dfs_lifecycle_end_job (DfsLifecycle *self, const char *job_id)
{
  DFS_LOCK (&self->lock);
  guint index = 0;
  gboolean begun = g_ptr_array_find_with_equal_func (self->job_ids, job_id, g_str_equal, &index);
  g_assert (begun);
  g_ptr_array_remove_index (self->job_ids, index);
}

void
dfs_lifecycle_set_deleting (DfsLifecycle *self, gboolean deleting)
{
  DFS_LOCK (&self->lock);
  self->deleting = deleting;
}

void
dfs_lifecycle_mark_gone (DfsLifecycle *self)
{
  DFS_LOCK (&self->lock);
  set_state (self, DFS_STATE_GONE, NULL);
}
