#include "gate/gate.h"

#include "base/report.h"
#include "gate/attempt.h"
#include "gate/slots.h"

#define LEAST_SILENCE DFS_SECONDS (2)
#define PING_INTERVAL DFS_SECONDS (1)
#define LEAST_START_TIME DFS_SECONDS (10)

struct DfsGate
{
  DfsProvider *provider;
  DfsLimiter *limiter;
  DfsLifecycle *lifecycle;
  DfsSlots *slots;
  DfsWaker *waker;

  GMutex lock;    /* for all that follows; no other lock is taken under it */
  GError *outage; /* why a call gave up; cleared when the sandbox answers or changes state */
  guint64 outage_transitions; /* the lifecycle's count of transitions when the outage began */
  gint64 next_ping;           /* until then, calls fail with the outage's error and send nothing */
  gint64 round_trip;          /* the quickest answer so far, or 0 */
  GPtrArray *callers; /* of GCancellable, one for each call, which dfs_gate_close() cancels */
};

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
  self->waker = dfs_waker_new (provider, self->lifecycle);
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
  dfs_waker_free (self->waker);
  dfs_lifecycle_free (self->lifecycle);
  dfs_slots_free (self->slots);
  g_clear_error (&self->outage);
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
  dfs_waker_set_owner (self->waker, NULL, NULL);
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
         || (dfs_error_is (failure, DFS_ERROR_PAUSED) && dfs_waker_may_wake (self->waker))
         || dfs_propagate (error, &failure);
}

gboolean
dfs_gate_begin_use (DfsGate *self, DfsUse *out_use, GCancellable *cancellable, GError **error)
{
  return dfs_waker_begin_use (self->waker, out_use, cancellable, error);
}

DfsWaker *
dfs_gate_get_waker (DfsGate *self)
{
  return self->waker;
}

/* Whether a restore has replaced the sandbox @id, which was not found. Waits for that restore. */
static gboolean
follow_restore (DfsGate *self, const char *id, GCancellable *cancellable)
{
  if (!dfs_waker_is_replaced (self->waker, id))
    return FALSE;
  if (!dfs_waker_catch_up (self->waker, cancellable, NULL))
    return TRUE;
  return dfs_waker_is_replaced (self->waker, id);
}

static DfsSandboxInfo *
ask_provider (const char *id, gpointer data, GCancellable *cancellable, GError **error)
{
  DfsGate *self = data;
  DfsSandboxInfo *info = dfs_provider_ask (self->provider, id, cancellable, error);
  if (info != NULL && info->state == DFS_STATE_GONE && follow_restore (self, id, cancellable))
    info->state = DFS_STATE_PROVISIONING;
  return info;
}

static gboolean
wait_running (DfsGate *self, GCancellable *cancellable, GError **error)
{
  return dfs_lifecycle_wait_running (self->lifecycle, ask_provider, self, cancellable, error);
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
  gboolean starting; /* part of our own create or resume, so it does not wait for that */
  DfsGateRequest request;
  DfsRetry own_retry; /* used if the delivery brings none */
  char *id;           /* of the sandbox that the last attempt went to */
} Call;

static gboolean
is_prefetch (const Call *call)
{
  return call->request.delivery->priority == DFS_PRIORITY_PREFETCH;
}

static void
record_answer (DfsGate *self, gint64 round_trip)
{
  DFS_LOCK (&self->lock);
  g_clear_error (&self->outage);
  if (self->round_trip == 0 || round_trip < self->round_trip)
    self->round_trip = round_trip;
}

/* Takes quota before a slot. Otherwise bulk requests that wait for quota would hold every slot. */
static gboolean
send_once (Call *call, DfsAttemptFunc attempt, gint64 silence, GError **error)
{
  DfsGate *self = call->gate;
  if (!dfs_limiter_acquire (self->limiter, call->request.delivery->priority, self->lifecycle,
                            call->request.cancellable, error))
    return FALSE;
  const DfsDelivery *delivery = call->request.delivery;
  gboolean long_poll = delivery->duration > 0;
  dfs_retry_begin_attempt (call->request.retry, DFS_SECONDS (delivery->duration));
  gboolean ok =
      dfs_slots_take (self->slots, delivery->priority, long_poll, call->request.cancellable, error);
  gint64 start = dfs_monotonic_time ();
  if (ok)
    {
      /* The sandbox may have been paused during those waits, and a command would resume it. */
      g_free (call->id);
      call->id = dfs_gate_dup_id (self);
      ok = dfs_lifecycle_check (self->lifecycle, error)
           && attempt (&call->request, call->id, silence, error);
      dfs_slots_return (self->slots, long_poll);
    }
  dfs_retry_end_attempt (call->request.retry, ok);
  if (ok)
    record_answer (self, dfs_monotonic_time () - start);
  return ok;
}

static gboolean
is_transient (const GError *error)
{
  return dfs_error_is (error, DFS_ERROR_THROTTLED) || dfs_error_is (error, DFS_ERROR_NOT_RUN)
         || dfs_error_is (error, DFS_ERROR_OUTCOME_UNKNOWN);
}

/* After a call has given up, later calls first send one short ping. So they fail fast while the
 * outage lasts, and succeed as soon as it is over. */
static gboolean
check_outage (Call *call, GError **error)
{
  DfsGate *self = call->gate;
  guint64 transitions = dfs_lifecycle_get_standing (self->lifecycle).transitions;
  g_mutex_lock (&self->lock);
  if (self->outage_transitions < transitions)
    g_clear_error (&self->outage);
  g_autoptr (GError) outage = self->outage != NULL ? g_error_copy (self->outage) : NULL;
  gint64 silence = MAX (DFS_PING_SILENCE, 3 * self->round_trip);
  gint64 start = dfs_monotonic_time ();
  gboolean too_soon = start < self->next_ping;
  g_mutex_unlock (&self->lock);
  if (outage == NULL || call->starting)
    return TRUE;
  if (too_soon || is_prefetch (call))
    return dfs_propagate (error, &outage);

  g_autoptr (GError) failure = NULL;
  if (send_once (call, dfs_attempt_ping, silence, &failure))
    return TRUE;

  /* After a ping has timed out, calls fail for a while without sending another. */
  DFS_LOCK (&self->lock);
  if (dfs_monotonic_time () - start >= silence)
    self->next_ping = dfs_monotonic_time () + PING_INTERVAL;
  return dfs_propagate (error, is_transient (failure) ? &outage : &failure);
}

/* @last: the transient failure of the last attempt */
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
  if (!is_prefetch (call) && self->outage == NULL)
    {
      self->outage = g_error_copy (failure);
      self->outage_transitions = transitions;
    }
  return dfs_propagate (error, &failure);
}

static gboolean
wait_for_state (Call *call, GError **error)
{
  if (call->starting)
    return dfs_lifecycle_check (call->gate->lifecycle, error);
  if (is_prefetch (call) && !dfs_lifecycle_get_standing (call->gate->lifecycle).takes_commands)
    return dfs_lifecycle_check (call->gate->lifecycle, error)
           && dfs_fail (error, DFS_ERROR_INVALID_STATE, NULL, "The sandbox is not running yet");
  return wait_running (call->gate, call->request.cancellable, error);
}

/* Some providers refuse a command for a paused sandbox, and resume it. */
static gboolean
command_resumed_sandbox (Call *call)
{
  DfsGate *self = call->gate;
  DfsStanding standing = dfs_lifecycle_get_standing (self->lifecycle);
  if (standing.pinned || standing.state != DFS_STATE_RUNNING)
    return FALSE;
  g_autofree char *id = dfs_gate_dup_id (self);
  g_autoptr (DfsSandboxInfo) info =
      dfs_provider_ask (self->provider, id, call->request.cancellable, NULL);
  if (info == NULL || (info->state != DFS_STATE_RESUMING && info->state != DFS_STATE_RUNNING))
    return FALSE;

  g_autoptr (GError) notice = NULL;
  dfs_fail (&notice, DFS_ERROR_INVALID_STATE, "{ctl pause} if it should stay paused",
            "Someone else had paused the sandbox, and our command woke it");
  dfs_report (self->provider->config->name, dfs_gate_get_name (self), notice);
  dfs_lifecycle_observe (self->lifecycle, info, dfs_monotonic_time ());
  return TRUE;
}

static gboolean
send_with_retries (Call *call, GError **error)
{
  DfsProvider *provider = call->gate->provider;
  gint64 duration = DFS_SECONDS (call->request.delivery->duration);
  DfsRetry *retry = call->request.retry;
  call->request.extension = DFS_SECONDS (provider->command_seconds);
  if (call->starting)
    dfs_retry_allow (retry, LEAST_START_TIME);

  for (;;)
    {
      if (!wait_for_state (call, error) || !check_outage (call, error))
        return FALSE;
      gint64 silence = MIN (provider->retry_timeout / 3, dfs_retry_get_time_left (retry));
      g_autoptr (GError) failure = NULL;
      if (send_once (call, call->attempt, duration + MAX (silence, LEAST_SILENCE), &failure))
        return TRUE;
      if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND) && !call->starting
          && follow_restore (call->gate, call->id, call->request.cancellable))
        failure->code = DFS_ERROR_OUTCOME_UNKNOWN;
      if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN) || dfs_error_is_cancelled (failure))
        call->request.delivery->uncertain = TRUE;
      if (dfs_error_is (failure, DFS_ERROR_PAUSED) && command_resumed_sandbox (call))
        failure->code = DFS_ERROR_NOT_RUN;
      if (!is_transient (failure))
        return dfs_propagate (error, &failure);

      if (is_prefetch (call) || !dfs_retry_again (retry, failure, call->request.cancellable, NULL))
        return !g_cancellable_set_error_if_cancelled (call->request.cancellable, error)
               && give_up (call, failure, error);
      g_debug ("%s: trying again: %s", dfs_gate_get_name (call->gate), failure->message);
    }
}

static void
forward_cancel (GCancellable *source G_GNUC_UNUSED, gpointer target)
{
  g_cancellable_cancel (target);
}

static gboolean
should_report (Call *call, const GError *failure)
{
  return failure->domain == DFS_ERROR && !is_prefetch (call)
         && !dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG) && !call->starting
         && !dfs_lifecycle_get_standing (call->gate->lifecycle).deleting;
}

static gboolean
begin_call (Call *call, DfsUse *out_use, GCancellable *cancellable, GError **error)
{
  DfsGate *self = call->gate;
  if (call->starting)
    return TRUE;
  if (call->request.delivery->mode == DFS_DELIVERY_ACTIVE && !is_prefetch (call))
    return dfs_gate_begin_use (self, out_use, cancellable, error);
  return !dfs_waker_is_idle (self->waker)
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
  g_autoptr (GCancellable) linked = g_cancellable_new ();
  call->request.cancellable = linked;
  call->own_retry = dfs_retry_begin_command (self->provider);
  call->request.retry = call->request.delivery->retry ?: &call->own_retry;
  call->request.provider = self->provider;
  call->request.limiter = self->limiter;
  call->request.lifecycle = self->lifecycle;
  gulong handler = 0;
  if (cancellable != NULL)
    handler = g_cancellable_connect (cancellable, G_CALLBACK (forward_cancel), linked, NULL);
  g_mutex_lock (&self->lock);
  g_ptr_array_add (self->callers, linked);
  g_mutex_unlock (&self->lock);

  g_autoptr (GError) failure = NULL;
  gboolean ok = send_with_retries (call, &failure);
  g_autofree char *id = g_steal_pointer (&call->id);

  g_mutex_lock (&self->lock);
  g_ptr_array_remove_fast (self->callers, linked);
  g_mutex_unlock (&self->lock);
  g_cancellable_disconnect (cancellable, handler);
  if (ok)
    return TRUE;
  if (dfs_lifecycle_get_standing (self->lifecycle).closed)
    return dfs_lifecycle_check (self->lifecycle, error);

  if (should_report (call, failure))
    dfs_report (self->provider->config->name, dfs_gate_get_name (self), failure);
  if (call->starting || !dfs_waker_is_replaced (self->waker, id))
    dfs_lifecycle_learn (self->lifecycle, id, failure);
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
