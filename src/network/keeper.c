#include "network/keeper.h"

#include <stdatomic.h>

#include "base/backoff.h"
#include "base/footprint.h"
#include "base/linked-cancellable.h"
#include "base/report.h"
#include "job/started.h"

#define TICK DFS_SECONDS (1)
#define POLLING_TICK DFS_MILLISECONDS (250) /* how long a pause may wait to be noticed */
#define JOB_CHECK_INTERVAL DFS_SECONDS (15)
#define PORT_RETRY_INTERVAL DFS_SECONDS (10)
#define FIRST_DELAY DFS_MILLISECONDS (250)
#define LONGEST_DELAY DFS_SECONDS (15)

enum
{
  NAME_DIGITS = 16,
  /* A tunnel limits its own connections, but some may outlast it, and each new one has new slots.
   */
  MAX_SERVED = 2 * DFS_TUNNEL_MAX_INCOMING,
};

struct DfsKeeper
{
  DfsGate *gate;
  DfsRunner *runner;
  DfsTaskGroup *tasks;
  gboolean preferred;
  char *name;
  GCancellable *closed;
  atomic_uint served; /* connections from the sandbox */

  GMutex lock; /* for all that follows */
  GCond changed;
  const DfsKeeperHooks *hooks;
  gpointer owner;
  gboolean has_thread;
  gboolean woken;
  guint holds;
  gboolean has_jobs;
  gint64 next_job_check;
  guint failures; /* breaks and failed updates, each soon after the last */
  gint64 last_failure;
  gboolean session_is_taken;

  /* Only for the thread that has taken the session. */
  DfsSession *session; /* nullable */
  gint64 next_port_retry;
};

typedef struct
{
  DfsKeeper *keeper;
  DfsChannel *channel;
  guint port;
} Incoming;

DfsKeeper *
dfs_keeper_new (DfsGate *gate, DfsRunner *runner, DfsTaskGroup *tasks, gboolean preferred)
{
  DfsKeeper *self = g_new (DfsKeeper, 1);
  *self = (DfsKeeper){ gate,
                       runner,
                       tasks,
                       preferred,
                       dfs_random_id (NAME_DIGITS),
                       g_cancellable_new (),
                       .next_job_check = DFS_FOREVER };
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

void
dfs_keeper_set_owner (DfsKeeper *self, const DfsKeeperHooks *hooks, gpointer owner)
{
  DFS_LOCK (&self->lock);
  if (self->owner != NULL)
    return;
  self->hooks = hooks;
  self->owner = owner;
}

void
dfs_keeper_close (DfsKeeper *self)
{
  g_cancellable_cancel (self->closed);
}

void
dfs_keeper_free (DfsKeeper *self)
{
  g_free (self->name);
  g_object_unref (self->closed);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self);
}

const char *
dfs_keeper_get_name (DfsKeeper *self)
{
  return self->name;
}

static void
report (DfsKeeper *self, const GError *error)
{
  dfs_report (dfs_gate_get_provider (self->gate)->config->name, dfs_gate_get_name (self->gate),
              error);
}

/* What the session asks of us. */

static void
serve_incoming (gpointer data, GCancellable *cancellable)
{
  g_autofree Incoming *incoming = data;
  DfsKeeper *self = incoming->keeper;
  if (dfs_channel_wait_turn (incoming->channel, cancellable))
    self->hooks->serve (self->owner, incoming->channel, incoming->port, cancellable);
  self->served--;
  dfs_channel_free (incoming->channel);
  self->hooks->unref (self->owner);
}

static void
accept_channel (gpointer data, DfsChannel *channel, guint port)
{
  DfsKeeper *self = data;
  if (self->served >= MAX_SERVED)
    {
      dfs_channel_free (channel);
      return;
    }
  self->served++;
  Incoming *incoming = g_new (Incoming, 1);
  *incoming = (Incoming){ self, channel, port };
  self->hooks->ref (self->owner);
  g_autoptr (GError) error = NULL;
  if (dfs_task_group_spawn (self->tasks, serve_incoming, incoming, &error))
    return;
  report (self, error);
  self->served--;
  dfs_channel_free (channel);
  g_free (incoming);
  self->hooks->unref (self->owner);
}

static void
note_refused (gpointer self, guint port G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;
  dfs_fail (&error, DFS_ERROR_INVALID_REQUEST,
            "Connect as the sandbox's user, and wait for the answer",
            "The tunnel refused a program that is another user's, or that had already closed");
  report (self, error);
}

static void
note_failure (gpointer data)
{
  DfsKeeper *self = data;
  DFS_LOCK (&self->lock);
  gint64 now = dfs_monotonic_time ();
  self->failures = now - self->last_failure < 2 * LONGEST_DELAY ? self->failures + 1 : 0;
  self->last_failure = now;
  self->woken = TRUE;
  g_cond_broadcast (&self->changed);
}

static DfsTunnelPlan
get_plan (gpointer data)
{
  DfsKeeper *self = data;
  return self->hooks->plan (self->owner);
}

static gboolean
store_proxy_port (gpointer data, guint port, GError **error)
{
  DfsKeeper *self = data;
  return self->hooks->store_proxy_port (self->owner, port, error);
}

static const DfsSessionHooks session_hooks = {
  { accept_channel, note_refused, note_failure },
  get_plan,
  store_proxy_port,
};

/* Taking turns with the session. */

typedef DfsKeeper Turn;

static Turn *
take_session (DfsKeeper *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->session_is_taken)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return NULL;
  self->session_is_taken = TRUE;
  if (self->session == NULL && self->has_thread)
    self->session = dfs_session_new (self->gate, self->runner, self->name, self->preferred,
                                     &session_hooks, self);
  return self;
}

static void
end_turn (Turn *self)
{
  DFS_LOCK (&self->lock);
  self->session_is_taken = FALSE;
  g_cond_broadcast (&self->changed);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Turn, end_turn)

/* The keeper's thread. */

/* If the sandbox does not answer, assume that it has some. */
static gboolean
ask_for_jobs (DfsKeeper *self, GCancellable *cancellable)
{
  g_autoptr (GPtrArray) jobs =
      dfs_runner_list (self->runner, DFS_DELIVERY_PASSIVE, cancellable, NULL);
  for (guint i = 0; jobs != NULL && i < jobs->len; i++)
    if (((DfsStarted *) jobs->pdata[i])->status == DFS_STARTED_RUNNING)
      return TRUE;
  return jobs == NULL;
}

static void
check_jobs (DfsKeeper *self, GCancellable *cancellable)
{
  g_mutex_lock (&self->lock);
  gboolean is_due = self->holds == 0 && dfs_monotonic_time () >= self->next_job_check;
  g_mutex_unlock (&self->lock);
  if (!is_due || !dfs_session_hold_off_pause (self->session, cancellable, NULL))
    return;
  g_mutex_lock (&self->lock);
  self->next_job_check = DFS_FOREVER;
  g_mutex_unlock (&self->lock);
  gboolean has_jobs = ask_for_jobs (self, cancellable);
  DFS_LOCK (&self->lock);
  self->has_jobs = has_jobs || self->next_job_check != DFS_FOREVER;
  if (has_jobs)
    self->next_job_check = MIN (self->next_job_check, dfs_monotonic_time () + JOB_CHECK_INTERVAL);
}

static gboolean
should_run (DfsKeeper *self, const DfsTunnelPlan *plan, GCancellable *cancellable)
{
  gboolean listens = dfs_tunnel_plan_listens (plan);
  if (!dfs_session_is_polled (self->session))
    return listens || dfs_session_is_busy (self->session);
  if (dfs_session_pause_waits (self->session))
    return FALSE;
  if (listens)
    check_jobs (self, cancellable);
  gboolean busy = dfs_session_is_busy (self->session);
  DFS_LOCK (&self->lock);
  return busy || self->holds > 0 || (listens && self->has_jobs);
}

static gint64
get_delay (DfsKeeper *self)
{
  DFS_LOCK (&self->lock);
  return self->last_failure + dfs_backoff (self->failures, FIRST_DELAY, LONGEST_DELAY)
         - dfs_monotonic_time ();
}

/* Returns whether the link runs. */
static gboolean
keep_running (DfsKeeper *self, const DfsTunnelPlan *plan, GCancellable *cancellable)
{
  if (!dfs_session_is_running (self->session) && get_delay (self) > 0)
    return FALSE;
  gboolean retry = dfs_tunnel_plan_listens (plan) && dfs_monotonic_time () >= self->next_port_retry;
  if (retry)
    self->next_port_retry = dfs_monotonic_time () + PORT_RETRY_INTERVAL;
  g_autoptr (GError) failure = NULL;
  if (dfs_session_update (self->session, retry, cancellable, &failure))
    return TRUE;
  if (!dfs_error_is (failure, DFS_ERROR_PAUSED))
    note_failure (self);
  if (dfs_error_is (failure, DFS_ERROR_UNSUPPORTED) || failure->domain == DFS_ERRNO)
    report (self, failure);
  return FALSE;
}

/* Returns how long to sleep, or 0 if the tunnel is not wanted any more. */
static gint64
tend (DfsKeeper *self, GCancellable *cancellable)
{
  g_auto (DfsTunnelPlan) plan = get_plan (self);
  if (should_run (self, &plan, cancellable) && keep_running (self, &plan, cancellable))
    return dfs_session_is_polled (self->session) ? POLLING_TICK : TICK;
  if (!dfs_session_rest (self->session))
    return POLLING_TICK;
  if (dfs_tunnel_plan_listens (&plan) || plan.has_forwards || dfs_session_is_busy (self->session))
    return get_delay (self) > 0 ? POLLING_TICK : TICK;
  return 0;
}

/* Returns whether the thread goes on. */
static gboolean
tend_once (DfsKeeper *self, gint64 *out_sleep, GCancellable *cancellable)
{
  G_GNUC_UNUSED g_autoptr (Turn) turn = take_session (self, NULL, NULL);
  gboolean closed = g_cancellable_is_cancelled (cancellable);
  if (closed)
    dfs_keeper_close (self);
  *out_sleep = closed ? 0 : tend (self, cancellable);
  g_mutex_lock (&self->lock);
  gboolean goes_on = !closed && (*out_sleep > 0 || self->woken || self->holds > 0);
  self->has_thread = goes_on;
  g_mutex_unlock (&self->lock);
  if (!goes_on)
    g_clear_pointer (&self->session, dfs_session_free);
  return goes_on;
}

static void
run_thread (gpointer data, GCancellable *pool_closing)
{
  DfsKeeper *self = data;
  DfsLinkedCancellable *linked =
      dfs_linked_cancellable_new (pool_closing, self->closed, DFS_FOREVER);
  GCancellable *cancellable = dfs_linked_cancellable_get (linked);
  dfs_raise_file_limit ();
  for (gint64 sleep; tend_once (self, &sleep, cancellable);)
    {
      gint64 deadline = dfs_monotonic_time () + (sleep ?: TICK);
      DFS_LOCK (&self->lock);
      while (!self->woken && dfs_monotonic_time () < deadline
             && dfs_cond_wait (&self->changed, &self->lock, deadline, cancellable, NULL))
        continue;
      self->woken = FALSE;
    }
  dfs_linked_cancellable_free (linked);
  self->hooks->unref (self->owner);
}

/* The caller keeps the owner alive. */
static gboolean
wake_thread (DfsKeeper *self, GError **error)
{
  DFS_ASSERT_LOCKED (&self->lock);
  self->woken = TRUE;
  g_cond_broadcast (&self->changed);
  if (self->has_thread)
    return TRUE;
  if (g_cancellable_set_error_if_cancelled (self->closed, error))
    return FALSE;
  self->hooks->ref (self->owner);
  self->has_thread = dfs_task_group_spawn (self->tasks, run_thread, self, error);
  if (!self->has_thread)
    self->hooks->unref (self->owner);
  return self->has_thread;
}

/* What others ask of it. */

void
dfs_keeper_wake (DfsKeeper *self, gboolean may_have_jobs)
{
  DFS_LOCK (&self->lock);
  if (may_have_jobs || !self->has_thread)
    self->next_job_check = 0;
  wake_thread (self, NULL);
}

void
dfs_keeper_hold (DfsKeeper *self)
{
  DFS_LOCK (&self->lock);
  self->holds++;
}

void
dfs_keeper_release (DfsKeeper *self, gboolean may_run_on)
{
  DFS_LOCK (&self->lock);
  self->holds--;
  self->has_jobs |= may_run_on;
  if (may_run_on)
    self->next_job_check = MIN (self->next_job_check, dfs_monotonic_time () + TICK);
}

/* Returns: (transfer full): the turn with a session that is up to date */
static Turn *
update (DfsKeeper *self, gboolean thorough, guint leftover, GCancellable *cancellable,
        GError **error)
{
  g_autoptr (DfsLinkedCancellable) linked =
      dfs_linked_cancellable_new (cancellable, self->closed, DFS_FOREVER);
  GCancellable *either = dfs_linked_cancellable_get (linked);
  g_autoptr (GError) failure = NULL;
  dfs_keeper_hold (self);
  g_mutex_lock (&self->lock);
  gboolean ok = self->has_thread || wake_thread (self, &failure);
  g_mutex_unlock (&self->lock);
  g_autoptr (Turn) turn = ok ? take_session (self, either, &failure) : NULL;
  /* A close frees the session, perhaps before it has reached @either. */
  ok = turn != NULL && !g_cancellable_set_error_if_cancelled (self->closed, &failure)
       && !g_cancellable_set_error_if_cancelled (either, &failure);
  if (ok && leftover != 0)
    dfs_ports_add_leftover (dfs_session_get_ports (self->session), leftover);
  ok = ok && dfs_session_update (self->session, thorough, either, &failure);
  dfs_keeper_release (self, FALSE);
  if (ok)
    return g_steal_pointer (&turn);
  if (dfs_error_is_cancelled (failure) && !g_cancellable_is_cancelled (cancellable))
    dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "The sandbox's tunnel has been closed");
  else
    dfs_propagate (error, &failure);
  return NULL;
}

gboolean
dfs_keeper_update (DfsKeeper *self, guint leftover, GCancellable *cancellable, GError **error)
{
  g_autoptr (Turn) turn = update (self, TRUE, leftover, cancellable, error);
  return turn != NULL;
}

gboolean
dfs_keeper_check_port (DfsKeeper *self, guint port, GCancellable *cancellable, GError **error)
{
  g_autoptr (Turn) turn = update (self, FALSE, 0, cancellable, error);
  return turn != NULL && dfs_ports_get (dfs_session_get_ports (self->session), port, error) != 0;
}

DfsChannel *
dfs_keeper_connect (DfsKeeper *self, guint port, GCancellable *cancellable, GError **error)
{
  g_autoptr (Turn) turn = update (self, FALSE, 0, cancellable, error);
  return turn != NULL ? dfs_tunnel_connect (dfs_session_get_tunnel (self->session), port) : NULL;
}
