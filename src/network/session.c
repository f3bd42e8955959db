#include "network/session.h"

#include "base/linked-cancellable.h"
#include "base/report.h"

#define LEAVE_TIMEOUT DFS_SECONDS (2)
#define ARRIVAL_TIME DFS_MILLISECONDS (250) /* for a request that was cancelled on its way */
#define PORT_RETRY_WAIT DFS_MILLISECONDS (500)

enum
{
  MAX_LINKS = 3,      /* in one update */
  MAX_PORT_TRIES = 5, /* a relay whose folder was deleted takes two seconds to exit */
};

struct DfsSession
{
  DfsGate *gate;
  DfsProvider *provider;
  DfsRelaySession relay;
  const DfsSessionHooks *hooks;
  gpointer data;
  DfsPorts *ports;

  DfsLink *link;       /* nullable */
  char *id;            /* of the sandbox that the link goes to */
  guint64 transitions; /* the lifecycle's count when the ports were last confirmed */
  DfsFileLock no_pause;
  gint64 quiet_at;
};

void
dfs_tunnel_plan_clear (DfsTunnelPlan *self)
{
  g_clear_pointer (&self->reverses, g_array_unref);
}

gboolean
dfs_tunnel_plan_listens (const DfsTunnelPlan *self)
{
  return self->reverses->len > 0 || (self->wants_proxy && self->proxy_port != 0);
}

DfsSession *
dfs_session_new (DfsGate *gate, DfsRunner *runner, const char *name, gboolean preferred,
                 const DfsSessionHooks *hooks, gpointer data)
{
  DfsProvider *provider = dfs_gate_get_provider (gate);
  DfsSession *self = g_new (DfsSession, 1);
  *self = (DfsSession){ gate,
                        provider,
                        { runner, name, 0, preferred,
                          .guarded = (provider->capabilities & DFS_CAN_ISOLATE) == 0 },
                        hooks,
                        data,
                        dfs_ports_new (),
                        .no_pause = DFS_NO_LOCK };
  return self;
}

gboolean
dfs_session_is_polled (DfsSession *self)
{
  return dfs_relay_is_polled (&self->relay);
}

DfsPorts *
dfs_session_get_ports (DfsSession *self)
{
  return self->ports;
}

DfsTunnel *
dfs_session_get_tunnel (DfsSession *self)
{
  return dfs_link_get_tunnel (self->link);
}

static gboolean
has_sound_link (DfsSession *self)
{
  g_autofree char *id = dfs_gate_dup_id (self->gate);
  return self->link != NULL && dfs_tunnel_check (dfs_session_get_tunnel (self), NULL)
         && g_strcmp0 (id, self->id) == 0;
}

gboolean
dfs_session_is_running (DfsSession *self)
{
  return has_sound_link (self) && dfs_link_is_started (self->link);
}

gboolean
dfs_session_is_busy (DfsSession *self)
{
  return has_sound_link (self)
         && (dfs_tunnel_is_busy (dfs_session_get_tunnel (self))
             || dfs_link_is_sending (self->link));
}

static void
drop_link (DfsSession *self)
{
  g_autoptr (GError) reason = NULL;
  if (self->link != NULL && !dfs_tunnel_check (dfs_session_get_tunnel (self), &reason)
      && dfs_error_is (reason, DFS_ERROR_PROTOCOL))
    dfs_report (self->provider->config->name, dfs_gate_get_name (self->gate), reason);
  g_clear_pointer (&self->link, dfs_link_free);
  g_clear_pointer (&self->id, g_free);
  dfs_ports_doubt (self->ports);
}

/* Pauses. */

gboolean
dfs_sessions_stop (DfsProvider *provider, const char *name, DfsFileLock *out_announced,
                   DfsFileLock *out_stopped, GCancellable *cancellable, GError **error)
{
  return dfs_file_lock_take (out_announced, provider, name, DFS_LOCK_PAUSE, LOCK_EX,
                             DFS_OPERATION_TIMEOUT, cancellable, error)
         && dfs_file_lock_take (out_stopped, provider, name, DFS_LOCK_TUNNEL, LOCK_EX,
                                DFS_OPERATION_TIMEOUT, cancellable, error);
}

gboolean
dfs_session_pause_waits (DfsSession *self)
{
  return dfs_file_lock_is_held (self->provider, dfs_gate_get_name (self->gate), DFS_LOCK_PAUSE);
}

gboolean
dfs_session_hold_off_pause (DfsSession *self, GCancellable *cancellable, GError **error)
{
  const char *name = dfs_gate_get_name (self->gate);
  if (dfs_session_pause_waits (self)
      || (self->no_pause == DFS_NO_LOCK
          && !dfs_file_lock_take (&self->no_pause, self->provider, name, DFS_LOCK_TUNNEL, LOCK_SH,
                                  0, NULL, NULL)))
    return dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is being paused", name);
  DfsLifecycle *lifecycle = dfs_gate_get_lifecycle (self->gate);
  if (!dfs_waker_catch_up (dfs_gate_get_waker (self->gate), cancellable, error)
      || !dfs_lifecycle_check (lifecycle, error))
    return FALSE;
  DfsStanding standing = dfs_lifecycle_get_standing (lifecycle);
  return (standing.takes_commands && !standing.deleting)
         || dfs_fail (error, DFS_ERROR_PAUSED, NULL, "Sandbox %s is not running", name);
}

gboolean
dfs_session_rest (DfsSession *self)
{
  if (self->link != NULL && dfs_session_is_polled (self) && dfs_link_is_started (self->link))
    {
      dfs_link_suspend (self->link);
      self->quiet_at = dfs_monotonic_time () + ARRIVAL_TIME;
    }
  if (!has_sound_link (self))
    drop_link (self);
  if (dfs_monotonic_time () >= self->quiet_at)
    dfs_fd_clear (&self->no_pause);
  return self->no_pause == DFS_NO_LOCK;
}

void
dfs_session_free (DfsSession *self)
{
  g_autoptr (DfsLinkedCancellable) brief = dfs_linked_cancellable_new (NULL, NULL, LEAVE_TIMEOUT);
  if (has_sound_link (self) && dfs_session_is_polled (self)
      && dfs_session_hold_off_pause (self, dfs_linked_cancellable_get (brief), NULL))
    dfs_link_leave (self->link, dfs_linked_cancellable_get (brief));
  drop_link (self);
  dfs_fd_clear (&self->no_pause);
  dfs_ports_free (self->ports);
  g_free (self);
}

/* Updating. */

/* Returns: (transfer full) */
static DfsPortList *
list_ports (const DfsTunnelPlan *plan, gboolean thorough)
{
  DfsPortList *ports = g_array_copy (plan->reverses);
  if (plan->wants_proxy && (plan->proxy_port != 0 || thorough))
    g_array_append_val (ports, plan->proxy_port);
  return ports;
}

static guint64
count_transitions (DfsSession *self)
{
  return dfs_lifecycle_get_standing (dfs_gate_get_lifecycle (self->gate)).transitions;
}

static gboolean
is_up_to_date (DfsSession *self, gboolean thorough)
{
  g_auto (DfsTunnelPlan) plan = self->hooks->plan (self->data);
  g_autoptr (GArray) wanted = list_ports (&plan, thorough);
  return dfs_session_is_running (self) && self->transitions == count_transitions (self)
         && dfs_ports_match (self->ports, wanted, thorough);
}

static gboolean
apply_plan (DfsSession *self, const DfsTunnelPlan *plan, gboolean thorough,
            GCancellable *cancellable, GError **error)
{
  g_autoptr (GArray) wanted = list_ports (plan, thorough);
  gint64 timeout =
      self->provider->retry_timeout + (dfs_session_is_polled (self) ? DFS_QUOTA_WINDOW : 0);
  dfs_ports_ask (self->ports, dfs_session_get_tunnel (self), wanted);
  return dfs_link_start (self->link, cancellable, error)
         && dfs_ports_wait (self->ports, dfs_session_get_tunnel (self), timeout, cancellable,
                            error);
}

/* Something else has taken the proxy's port, if it is still not free after a moment. */
static gboolean
replace_taken_port (DfsSession *self, DfsTunnelPlan *plan, GCancellable *cancellable,
                    GError **error)
{
  for (guint tries = 1;; tries++)
    {
      g_autoptr (GError) failure = NULL;
      if (dfs_ports_get (self->ports, plan->proxy_port, &failure) != 0)
        return TRUE;
      if (plan->proxy_port == 0)
        return dfs_propagate (error, &failure);
      if (tries == MAX_PORT_TRIES)
        {
          g_prefix_error (&failure, "The proxy moves to a new port; start earlier jobs again. ");
          dfs_report (self->provider->config->name, dfs_gate_get_name (self->gate), failure);
          plan->proxy_port = 0;
        }
      if (!dfs_sleep (PORT_RETRY_WAIT, cancellable, error)
          || !apply_plan (self, plan, TRUE, cancellable, error))
        return FALSE;
    }
}

static gboolean
ensure_proxy_port (DfsSession *self, DfsTunnelPlan *plan, GCancellable *cancellable, GError **error)
{
  if (!replace_taken_port (self, plan, cancellable, error))
    return FALSE;
  if (plan->proxy_port != 0)
    return TRUE;
  guint port = dfs_ports_get (self->ports, 0, NULL);
  dfs_ports_settle (self->ports);
  return self->hooks->store_proxy_port (self->data, port, error);
}

static gboolean
try_update (DfsSession *self, gboolean thorough, GCancellable *cancellable, GError **error)
{
  static _Atomic guint last_epoch;
  guint64 transitions = count_transitions (self);
  if (!has_sound_link (self))
    {
      drop_link (self);
      self->relay.epoch = ++last_epoch;
      self->id = dfs_gate_dup_id (self->gate);
      self->link = dfs_link_new (&self->relay, &self->hooks->tunnel, self->data);
    }
  if (self->transitions != transitions)
    dfs_ports_doubt (self->ports);
  g_auto (DfsTunnelPlan) plan = self->hooks->plan (self->data);
  if (!apply_plan (self, &plan, thorough, cancellable, error))
    return FALSE;
  self->transitions = transitions;
  return !thorough || !plan.wants_proxy || ensure_proxy_port (self, &plan, cancellable, error);
}

static gboolean
update_locked (DfsSession *self, gboolean thorough, GCancellable *cancellable, GError **error)
{
  for (guint links = 1;; links++)
    {
      g_autoptr (GError) failure = NULL;
      if (try_update (self, thorough, cancellable, &failure))
        return TRUE;
      gboolean is_lost = dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN);
      if (is_lost || dfs_error_is (failure, DFS_ERROR_UNAVAILABLE))
        drop_link (self);
      if (!is_lost)
        return dfs_propagate (error, &failure);
      if (links == MAX_LINKS)
        return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "Cannot open the tunnel. %s",
                         failure->message);
    }
}

gboolean
dfs_session_update (DfsSession *self, gboolean thorough, GCancellable *cancellable, GError **error)
{
  if (is_up_to_date (self, thorough))
    return TRUE;
  /* With this lock, only one process starts the relay and chooses the proxy's port. */
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  gboolean ok =
      dfs_session_hold_off_pause (self, cancellable, error)
      && dfs_file_lock_take (&lock, self->provider, dfs_gate_get_name (self->gate), DFS_LOCK_RELAY,
                             LOCK_EX, DFS_OPERATION_TIMEOUT, cancellable, error)
      && update_locked (self, thorough, cancellable, error);
  if (!dfs_session_is_polled (self))
    dfs_fd_clear (&self->no_pause);
  return ok;
}
