#include "gate/gate.h"

#include "base/backoff.h"
#include "base/report.h"
#include "gate/attempt.h"
#include "gate/slots.h"

#define LEAST_SILENCE DFS_SECONDS (2)
#define PING_REST DFS_SECONDS (1)
#define LEAST_START_TIME DFS_SECONDS (10)
#define FIRST_BACKOFF DFS_MILLISECONDS (100)
#define LONGEST_BACKOFF DFS_SECONDS (2)
#define LONGEST_THROTTLED_BACKOFF DFS_SECONDS (8)

struct DfsGate
{
  DfsProvider *provider;
  DfsLimiter *limiter;
  DfsLifecycle *lifecycle;
  DfsSlots *slots;
  DfsWaker waker;

  GMutex lock;        /* for all that follows; no other lock is taken under it */
  GError *down;       /* why a call gave up, until the sandbox answers or changes its state */
  guint64 down_since; /* the lifecycle's count of transitions at that time */
  gint64 next_ping;   /* until then, calls fail with that and ask nothing */
  gint64 round_trip;  /* the quickest answer so far, or 0 */
  GPtrArray *callers; /* of GCancellable, one for each call, to end it when the sandbox ends */
};

static gboolean
ping (gpointer self, GCancellable *cancellable, GError **error)
{
  return dfs_gate_ping (self, cancellable, error);
}

DfsLimiter *
dfs_gate_ref_limiter (DfsProvider *provider)
{
  g_autofree char *key = provider->quota_key != NULL
                             ? g_strconcat ("commands of ", provider->quota_key, NULL)
                             : g_strconcat ("commands of pool ", provider->config->name, NULL);
  return dfs_limiter_get (key, provider->requests_per_minute, DFS_QUOTA_WINDOW);
}

DfsGate *
dfs_gate_new (DfsProvider *provider, const DfsSandboxInfo *info, DfsGoneFunc gone, gpointer data)
{
  DfsGate *self = g_atomic_rc_box_new0 (DfsGate);
  self->provider = dfs_provider_ref (provider);
  self->limiter = dfs_gate_ref_limiter (provider);
  self->lifecycle = dfs_lifecycle_new (provider->config->name, info, gone, data);
  self->slots = dfs_slots_new ();
  self->waker = (DfsWaker){ provider, self->lifecycle, ping, self, 0 };
  self->callers = g_ptr_array_new ();
  g_mutex_init (&self->lock);
  return self;
}

DfsGate *
dfs_gate_ref (DfsGate *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
gate_clear (gpointer data)
{
  DfsGate *self = data;
  dfs_limiter_unref (self->limiter);
  dfs_provider_unref (self->provider);
  dfs_lifecycle_free (self->lifecycle);
  dfs_slots_free (self->slots);
  g_clear_error (&self->down);
  g_ptr_array_unref (self->callers);
  g_mutex_clear (&self->lock);
}

void
dfs_gate_unref (DfsGate *self)
{
  g_atomic_rc_box_release_full (self, gate_clear);
}

void
dfs_gate_close (DfsGate *self)
{
  g_autoptr (GPtrArray) callers = g_ptr_array_new_with_free_func (g_object_unref);
  dfs_lifecycle_close (self->lifecycle);
  g_mutex_lock (&self->lock);
  for (guint i = 0; i < self->callers->len; i++)
    g_ptr_array_add (callers, g_object_ref (self->callers->pdata[i]));
  g_mutex_unlock (&self->lock);

  for (guint i = 0; i < callers->len; i++)
    g_cancellable_cancel (callers->pdata[i]);
}

DfsProvider *
dfs_gate_get_provider (DfsGate *self)
{
  return self->provider;
}

gboolean
dfs_gate_quota_is_short (DfsGate *self)
{
  return dfs_limiter_is_short (self->limiter);
}

DfsLifecycle *
dfs_gate_get_lifecycle (DfsGate *self)
{
  return self->lifecycle;
}

const char *
dfs_gate_get_name (DfsGate *self)
{
  return dfs_lifecycle_get_name (self->lifecycle);
}

char *
dfs_gate_dup_id (DfsGate *self)
{
  return dfs_lifecycle_dup_id (self->lifecycle);
}

gboolean
dfs_gate_check_state (DfsGate *self, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return dfs_lifecycle_check (self->lifecycle, &failure)
         || (dfs_error_is (failure, DFS_ERROR_PAUSED) && dfs_waker_may_wake (&self->waker))
         || dfs_propagate (error, &failure);
}

gboolean
dfs_gate_begin_use (DfsGate *self, DfsUse *out_use, GCancellable *cancellable, GError **error)
{
  return dfs_waker_begin_use (&self->waker, out_use, cancellable, error);
}

gboolean
dfs_gate_resume (DfsGate *self, GCancellable *cancellable, GError **error)
{
  return dfs_waker_resume (&self->waker, cancellable, error);
}

static DfsSandboxInfo *
ask_provider (const char *id, gpointer data, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = data;
  return provider->adapter->get (provider, id, cancellable, error);
}

static gboolean
wait_running (DfsGate *self, GCancellable *cancellable, GError **error)
{
  return dfs_lifecycle_wait_running (self->lifecycle, ask_provider, self->provider, cancellable,
                                     error);
}

gboolean
dfs_gate_wait_running (DfsGate *self, GCancellable *cancellable, GError **error)
{
  g_auto (DfsUse) use = DFS_NO_USE;
  return dfs_gate_begin_use (self, &use, cancellable, error)
         && wait_running (self, cancellable, error);
}

gboolean
dfs_gate_drain (DfsGate *self, GCancellable *cancellable, GError **error)
{
  return dfs_slots_drain (self->slots, cancellable, error);
}

typedef struct
{
  DfsGate *gate;
  DfsAttemptFunc attempt;
  gboolean starting; /* goes although our own create or resume is under way */
  DfsGateRequest request;
} Call;

static void
note_answer (DfsGate *self, gint64 took)
{
  DFS_LOCK (&self->lock);
  g_clear_error (&self->down);
  if (self->round_trip == 0 || took < self->round_trip)
    self->round_trip = took;
}

/* Quota comes before the slot, or bulk requests that wait for quota would hold every slot. */
static gboolean
send_once (Call *call, DfsAttemptFunc attempt, gint64 silence, GError **error)
{
  DfsGate *self = call->gate;
  if (!dfs_limiter_acquire (self->limiter, call->request.delivery->priority, self->lifecycle,
                            call->request.cancellable, error))
    return FALSE;
  gint64 queued = dfs_monotonic_time ();
  gboolean long_poll = call->request.delivery->duration > 0;
  if (!dfs_slots_take (self->slots, call->request.delivery->priority, long_poll,
                       call->request.cancellable, error))
    return FALSE;

  /* The sandbox may have been paused during those waits, and a command would wake it. */
  g_autofree char *id = dfs_gate_dup_id (self);
  gint64 start = dfs_monotonic_time ();
  gboolean ok =
      dfs_lifecycle_check (self->lifecycle, error) && attempt (&call->request, id, silence, error);
  dfs_slots_return (self->slots, long_poll);

  gint64 end = dfs_monotonic_time ();
  gint64 excused = MIN (end - queued, call->request.grace);
  call->request.grace -= excused;
  call->request.budget -= end - queued - excused;
  if (ok)
    note_answer (self, end - start);
  return ok;
}

static gboolean
is_transient (const GError *error)
{
  return dfs_error_is (error, DFS_ERROR_THROTTLED) || dfs_error_is (error, DFS_ERROR_NOT_RUN)
         || dfs_error_is (error, DFS_ERROR_OUTCOME_UNKNOWN);
}

/* After a call has given up, one short ping decides, so that the next neither waits nor fails for
 * an outage that is over. */
static gboolean
check_alive (Call *call, GError **error)
{
  DfsGate *self = call->gate;
  guint64 transitions = dfs_lifecycle_get_standing (self->lifecycle).transitions;
  g_mutex_lock (&self->lock);
  if (self->down_since < transitions)
    g_clear_error (&self->down);
  g_autoptr (GError) down = self->down != NULL ? g_error_copy (self->down) : NULL;
  gint64 silence = MAX (DFS_PING_SILENCE, 3 * self->round_trip);
  gint64 start = dfs_monotonic_time ();
  gboolean resting = start < self->next_ping;
  g_mutex_unlock (&self->lock);
  if (down == NULL || call->starting)
    return TRUE;
  if (resting || call->request.delivery->priority == DFS_PRIORITY_PREFETCH)
    return dfs_propagate (error, &down);

  g_autoptr (GError) failure = NULL;
  if (send_once (call, dfs_attempt_ping, silence, &failure))
    return TRUE;

  /* After a ping that had to wait out its time, calls fail for a while without sending another. */
  DFS_LOCK (&self->lock);
  if (dfs_monotonic_time () - start >= silence)
    self->next_ping = dfs_monotonic_time () + PING_REST;
  return dfs_propagate (error, is_transient (failure) ? &down : &failure);
}

static gboolean
give_up (Call *call, const GError *last, GError **error)
{
  DfsGate *self = call->gate;
  g_autoptr (GError) failure = NULL;
  if (dfs_error_is (last, DFS_ERROR_THROTTLED))
    dfs_fail (&failure, DFS_ERROR_CAPACITY, dfs_error_remedy (last), "%s", last->message);
  else
    dfs_fail (&failure, DFS_ERROR_UNAVAILABLE, NULL, "Sandbox %s does not answer: %s",
              dfs_gate_get_name (self), last->message);

  guint64 transitions = dfs_lifecycle_get_standing (self->lifecycle).transitions;
  DFS_LOCK (&self->lock);
  if (call->request.delivery->priority != DFS_PRIORITY_PREFETCH && self->down == NULL)
    {
      self->down = g_error_copy (failure);
      self->down_since = transitions;
    }
  return dfs_propagate (error, &failure);
}

static gboolean
wait_for_state (Call *call, GError **error)
{
  if (call->starting)
    return dfs_lifecycle_check (call->gate->lifecycle, error);
  if (call->request.delivery->priority == DFS_PRIORITY_PREFETCH
      && !dfs_lifecycle_get_standing (call->gate->lifecycle).takes_commands)
    return dfs_lifecycle_check (call->gate->lifecycle, error)
           && dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "The sandbox is not running yet");
  return wait_running (call->gate, call->request.cancellable, error);
}

/* Some providers refuse a command for a paused sandbox, and resume it. */
static gboolean
woke_sandbox (Call *call)
{
  DfsGate *self = call->gate;
  DfsStanding standing = dfs_lifecycle_get_standing (self->lifecycle);
  if (standing.pinned || standing.state != DFS_STATE_RUNNING)
    return FALSE;
  g_autofree char *id = dfs_gate_dup_id (self);
  g_autoptr (DfsSandboxInfo) info =
      ask_provider (id, self->provider, call->request.cancellable, NULL);
  if (info == NULL || (info->state != DFS_STATE_RESUMING && info->state != DFS_STATE_RUNNING))
    return FALSE;

  g_autoptr (GError) notice = NULL;
  dfs_fail (&notice, DFS_ERROR_INVALID_STATE, "Write 'pause' to its ctl if it should stay paused",
            "Someone else had paused the sandbox, and our command woke it");
  dfs_report (self->provider->config->name, dfs_gate_get_name (self), notice);
  dfs_lifecycle_observe (self->lifecycle, info, dfs_monotonic_time ());
  return TRUE;
}

/* In a restore, the end of the sandbox @id is not the end of ours. */
static gboolean
is_being_replaced (Call *call, const char *id)
{
  DfsStanding standing = dfs_lifecycle_get_standing (call->gate->lifecycle);
  g_autofree char *present = dfs_gate_dup_id (call->gate);
  return !call->starting
         && (g_strcmp0 (id, present) != 0
             || (standing.state == DFS_STATE_PROVISIONING && !standing.takes_commands));
}

static gboolean
retry (Call *call, GError **error)
{
  DfsProvider *provider = call->gate->provider;
  gint64 duration = DFS_SECONDS (call->request.delivery->duration);
  call->request.grace = duration;
  call->request.extension = DFS_SECONDS (provider->command_seconds);
  call->request.budget = MAX (provider->retry_timeout, call->starting ? LEAST_START_TIME : 0);

  for (guint attempts = 1;; attempts++)
    {
      if (!wait_for_state (call, error) || !check_alive (call, error))
        return FALSE;
      gint64 patience = MIN (provider->retry_timeout / 3, call->request.budget);
      g_autoptr (GError) failure = NULL;
      g_autofree char *id = dfs_gate_dup_id (call->gate);
      if (send_once (call, call->attempt, duration + MAX (patience, LEAST_SILENCE), &failure))
        return TRUE;
      if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND) && is_being_replaced (call, id))
        failure->code = DFS_ERROR_OUTCOME_UNKNOWN;
      if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN) || dfs_error_is_cancelled (failure))
        call->request.delivery->uncertain = TRUE;
      if (!is_transient (failure)
          && !(dfs_error_is (failure, DFS_ERROR_PAUSED) && woke_sandbox (call)))
        return dfs_propagate (error, &failure);

      gint64 least = dfs_error_get_retry_after (failure);
      if (call->request.delivery->priority == DFS_PRIORITY_PREFETCH
          || call->request.budget <= least)
        return give_up (call, failure, error);
      gint64 longest =
          dfs_error_is (failure, DFS_ERROR_THROTTLED) ? LONGEST_THROTTLED_BACKOFF : LONGEST_BACKOFF;
      gint64 pause = dfs_jitter (dfs_backoff (attempts, FIRST_BACKOFF, longest));
      pause = CLAMP (pause, least, call->request.budget);
      g_debug ("%s: trying again: %s", dfs_gate_get_name (call->gate), failure->message);
      if (!dfs_sleep (pause, call->request.cancellable, error))
        return FALSE;
      call->request.budget -= pause;
      provider->stats.retries++;
    }
}

static void
pass_on_cancel (GCancellable *source G_GNUC_UNUSED, gpointer target)
{
  g_cancellable_cancel (target);
}

static gboolean
is_news (Call *call, const GError *failure)
{
  return failure->domain == DFS_ERROR && call->request.delivery->priority != DFS_PRIORITY_PREFETCH
         && !dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG) && !call->starting
         && !dfs_lifecycle_get_standing (call->gate->lifecycle).deleting;
}

static gboolean
begin_call (Call *call, DfsUse *out_use, GCancellable *cancellable, GError **error)
{
  DfsGate *self = call->gate;
  if (call->starting)
    return TRUE;
  if (call->request.delivery->mode == DFS_DELIVERY_ACTIVE
      && call->request.delivery->priority != DFS_PRIORITY_PREFETCH)
    return dfs_gate_begin_use (self, out_use, cancellable, error);
  return !dfs_waker_is_asleep (&self->waker)
         || dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is idle",
                      dfs_gate_get_name (self));
}

static gboolean
deliver (Call *call, GCancellable *cancellable, GError **error)
{
  DfsGate *self = call->gate;
  g_auto (DfsUse) use = DFS_NO_USE;
  if (g_cancellable_set_error_if_cancelled (cancellable, error)
      || !begin_call (call, &use, cancellable, error))
    return FALSE;
  g_autoptr (GCancellable) ours = g_cancellable_new ();
  call->request.cancellable = ours;
  call->request.provider = self->provider;
  call->request.limiter = self->limiter;
  call->request.lifecycle = self->lifecycle;
  gulong handler = 0;
  if (cancellable != NULL)
    handler = g_cancellable_connect (cancellable, G_CALLBACK (pass_on_cancel), ours, NULL);
  g_mutex_lock (&self->lock);
  g_ptr_array_add (self->callers, ours);
  g_mutex_unlock (&self->lock);

  g_autoptr (GError) failure = NULL;
  gboolean ok = retry (call, &failure);

  g_mutex_lock (&self->lock);
  g_ptr_array_remove_fast (self->callers, ours);
  g_mutex_unlock (&self->lock);
  g_cancellable_disconnect (cancellable, handler);
  if (ok)
    return TRUE;
  if (dfs_lifecycle_get_standing (self->lifecycle).closed)
    return dfs_lifecycle_check (self->lifecycle, error);

  if (is_news (call, failure))
    dfs_report (self->provider->config->name, dfs_gate_get_name (self), failure);
  dfs_lifecycle_learn (self->lifecycle, failure);
  return dfs_propagate (error, &failure);
}

GBytes *
dfs_gate_exec (DfsGate *self, const char *script, gboolean in_workdir, DfsDelivery *delivery,
               GCancellable *cancellable, GError **error)
{
  Call call = { self, dfs_attempt_exec,
                .request = { delivery, .text = script, .in_workdir = in_workdir } };
  return deliver (&call, cancellable, error) ? call.request.reply : NULL;
}

GBytes *
dfs_gate_carry (DfsGate *self, DfsCarryFunc carry, gpointer data, DfsDelivery *delivery,
                GCancellable *cancellable, GError **error)
{
  Call call = { self, dfs_attempt_exec,
                .request = { delivery, .carry = carry, .carry_data = data } };
  return deliver (&call, cancellable, error) ? call.request.reply : NULL;
}

gboolean
dfs_gate_upload (DfsGate *self, const char *path, GBytes *data, DfsDelivery *delivery,
                 GCancellable *cancellable, GError **error)
{
  Call call = { self, dfs_attempt_upload, .request = { delivery, .text = path, .data = data } };
  return deliver (&call, cancellable, error);
}

GBytes *
dfs_gate_download (DfsGate *self, const char *path, gsize max_size, DfsDelivery *delivery,
                   GCancellable *cancellable, GError **error)
{
  Call call = { self, dfs_attempt_download,
                .request = { delivery, .text = path, .max_size = max_size } };
  return deliver (&call, cancellable, error) ? call.request.reply : NULL;
}

gboolean
dfs_gate_ping (DfsGate *self, GCancellable *cancellable, GError **error)
{
  DfsDelivery delivery = { .priority = DFS_PRIORITY_INTERACTIVE };
  Call call = { self, dfs_attempt_ping, .starting = TRUE, .request.delivery = &delivery };
  return deliver (&call, cancellable, error);
}
