/* What a sandbox's tunnel listens for, and where each connection from the sandbox goes. */
#include "pool/sandbox/network.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/report.h"
#include "base/thread.h"
#include "pool/audit/log.h"
#include "pool/sandbox/egress.h"
#include "pool/sandbox/reverses.h"
#include "pool/sandbox/sandbox-private.h"

typedef struct
{
  DfsSandbox *sandbox;
  DfsFd fd;
  GCancellable *stop;
} Proxying;

static void
report (DfsSandbox *self, const GError *error)
{
  if (error != NULL)
    dfs_report (dfs_sandbox_get_context (self)->name, dfs_sandbox_get_name (self), error);
}

static guint
load_proxy_port (DfsSandbox *self)
{
  g_autoptr (json_object) stored = dfs_sandbox_load (self, DFS_MEMBER_PROXY_PORT);
  int port = json_object_get_int (stored);
  return port > 0 && port <= G_MAXUINT16 ? port : 0;
}

/* Connections from the sandbox. */

static void
serve_reverse (DfsSandbox *self, DfsChannel *channel, guint port, guint local,
               GCancellable *cancellable)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GSocket) server = dfs_loopback_connect (local, cancellable, &error);
  json_object *members = json_object_new_object ();
  dfs_json_set_int (members, "port", port);
  dfs_json_set_int (members, "local", local);
  dfs_audit (dfs_sandbox_get_provider (self), dfs_sandbox_get_name (self), DFS_AUDIT_NETWORK,
             "reverse-connection", members, error);
  if (server != NULL && !dfs_channel_carry (channel, g_socket_get_fd (server), cancellable, &error))
    dfs_loopback_reset (server);
  report (self, error);
}

static gpointer
run_proxy (gpointer data)
{
  Proxying *proxying = data;
  dfs_egress_serve (proxying->sandbox, proxying->fd, proxying->stop);
  /* A close alone would reset the connection if a refused request has not been read to its end. */
  shutdown (proxying->fd, SHUT_RDWR);
  return NULL;
}

static gboolean
serve_proxy (DfsSandbox *self, DfsChannel *channel, GCancellable *cancellable, GError **error)
{
  int ends[2];
  if (socketpair (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return dfs_fail_errno (error, errno, "Cannot carry another connection");
  g_auto (DfsFd) ours = ends[0];
  g_auto (DfsFd) theirs = ends[1];
  g_autoptr (DfsLinkedCancellable) linked =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_FOREVER);
  GCancellable *stop = dfs_linked_cancellable_get (linked);
  Proxying proxying = { self, theirs, stop };
  GThread *thread = dfs_thread_new ("proxy", run_proxy, &proxying, error);
  if (thread == NULL)
    return FALSE;
  /* After a clean end the proxy may still be passing the last bytes on. */
  gboolean ended = dfs_channel_carry (channel, ours, cancellable, error);
  if (!ended)
    g_cancellable_cancel (stop);
  shutdown (ours, SHUT_RDWR);
  g_thread_join (thread);
  return ended;
}

/* The record decides where a port leads. The sandbox only names the port. */
static void
serve (gpointer data, DfsChannel *channel, guint port, GCancellable *cancellable)
{
  DfsSandbox *self = data;
  g_auto (DfsUse) use = DFS_NO_USE;
  if (!dfs_gate_begin_use (dfs_sandbox_get_gate (self), &use, cancellable, NULL))
    return;
  guint local = dfs_reverses_find (self, port);
  g_autoptr (GError) error = NULL;
  if (local != 0)
    serve_reverse (self, channel, port, local, cancellable);
  else if (port != 0 && port == load_proxy_port (self)
           && !serve_proxy (self, channel, cancellable, &error))
    report (self, error);
}

/* What else the keeper asks of us. */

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

static DfsTunnelPlan
make_plan (gpointer self)
{
  DfsTunnelPlan plan = { g_array_new (FALSE, FALSE, sizeof (guint)), dfs_egress_is_wanted (self),
                         .has_forwards = dfs_listeners_find (dfs_sandbox_get_listeners (self), 0) };
  if (plan.wants_proxy)
    plan.proxy_port = load_proxy_port (self);
  g_autoptr (json_object) reverses = dfs_reverses_load (self);
  for (gsize i = 0; i < dfs_json_length (reverses); i++)
    {
      guint port = dfs_json_get_int (json_object_array_get_idx (reverses, i), "port", 0);
      g_array_append_val (plan.reverses, port);
    }
  return plan;
}

static gboolean
store_proxy_port (gpointer self, guint port, GError **error)
{
  return dfs_sandbox_store (self, DFS_MEMBER_PROXY_PORT, json_object_new_int ((int) port), error);
}

DfsKeeper *
dfs_sandbox_use_keeper (DfsSandbox *self)
{
  static const DfsKeeperHooks hooks = { ref_owner, unref_owner, make_plan, store_proxy_port,
                                        serve };
  dfs_keeper_set_owner (dfs_sandbox_get_keeper (self), &hooks, self);
  return dfs_sandbox_get_keeper (self);
}

/* Keeping the tunnel up to date. */

gboolean
dfs_record_has_tunnel (DfsSandboxRecord *record)
{
  return dfs_sandbox_record_get (record, DFS_MEMBER_REVERSES) != NULL
         || dfs_sandbox_record_get (record, DFS_MEMBER_PROXY_PORT) != NULL;
}

void
dfs_sandbox_wake_network (DfsSandbox *self, gboolean may_have_jobs)
{
  if (dfs_sandbox_get_context (self)->cache_options == NULL)
    return;
  g_auto (DfsTunnelPlan) plan = make_plan (self);
  if (dfs_tunnel_plan_listens (&plan))
    dfs_keeper_wake (dfs_sandbox_use_keeper (self), may_have_jobs);
}

static gboolean
is_wanted (const DfsTunnelPlan *plan)
{
  return plan->wants_proxy || plan->reverses->len > 0;
}

/* @checked: (nullable): the ports that must listen. @leftover: see dfs_keeper_update() */
static gboolean
update (DfsSandbox *self, const DfsPortList *checked, guint leftover, GCancellable *cancellable,
        GError **error)
{
  DfsKeeper *keeper = dfs_sandbox_use_keeper (self);
  g_auto (DfsUse) use = DFS_NO_USE;
  dfs_keeper_hold (keeper);
  gboolean ok = dfs_gate_begin_use (dfs_sandbox_get_gate (self), &use, cancellable, error)
                && dfs_sandbox_wait_ready (self, cancellable, error)
                && dfs_keeper_update (keeper, leftover, cancellable, error);
  for (guint i = 0; ok && checked != NULL && i < checked->len; i++)
    ok = dfs_keeper_check_port (keeper, g_array_index (checked, guint, i), cancellable, error);
  dfs_keeper_release (keeper, FALSE);
  if (ok)
    dfs_sandbox_wake_network (self, TRUE);
  return ok;
}

gboolean
dfs_sandbox_update_network (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  g_auto (DfsTunnelPlan) plan = make_plan (self);
  return !is_wanted (&plan) || dfs_sandbox_peek_state (self) == DFS_STATE_PAUSED
         || update (self, plan.reverses, 0, cancellable, error);
}

static gboolean
add_variables (DfsSandbox *self, DfsJob *job, const DfsTunnelPlan *plan, GError **error)
{
  g_autoptr (GHashTable) env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  /* A started job outlives the program that starts it. */
  if (!dfs_job_get_traits (job)->detached)
    g_hash_table_insert (env, g_strdup (DFS_RELAY_OWNER_VARIABLE),
                         g_strdup (dfs_keeper_get_name (dfs_sandbox_get_keeper (self))));
  guint port = plan->wants_proxy ? load_proxy_port (self) : 0;
  if (plan->wants_proxy && port == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Check the state directory, and try again",
                     "Sandbox %s has no record to keep the proxy's port in",
                     dfs_sandbox_get_name (self));
  if (port != 0 && !dfs_egress_add_variables (self, port, env, error))
    return FALSE;
  dfs_job_add_default_variables (job, env);
  return TRUE;
}

gboolean
dfs_sandbox_begin_network (DfsSandbox *self, DfsJob *job, DfsKeeper **out_held,
                           GCancellable *cancellable, GError **error)
{
  if (dfs_job_get_spec (job)->internal)
    return TRUE;
  g_auto (DfsTunnelPlan) plan = make_plan (self);
  if (!is_wanted (&plan))
    return TRUE;
  DfsKeeper *keeper = *out_held = dfs_sandbox_use_keeper (self);
  dfs_keeper_hold (keeper);
  /* The command runs without the relay if the disk is full, or without a port that is taken, since
   * it may be the one that mends that. */
  g_autoptr (GError) no_relay = NULL;
  if (!dfs_keeper_update (keeper, 0, cancellable, &no_relay))
    {
      if (no_relay->domain != DFS_ERRNO)
        return dfs_propagate (error, &no_relay);
      g_prefix_error (&no_relay, "A command runs without its network. ");
      report (self, no_relay);
      return TRUE;
    }
  for (guint i = 0; i < plan.reverses->len; i++)
    {
      g_autoptr (GError) failure = NULL;
      dfs_keeper_check_port (keeper, g_array_index (plan.reverses, guint, i), cancellable,
                             &failure);
      report (self, failure);
    }
  return add_variables (self, job, &plan, error);
}

/* The verbs. */

static gboolean
is_free_here (guint port)
{
  g_autoptr (DfsListeningSocket) socket = dfs_loopback_listen (port, NULL);
  return socket != NULL;
}

static gboolean
fail_shared (guint port, GError **error)
{
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Connect to it as it is, or give another PORT",
                   "The sandbox shares this machine's network, so its port %u is this machine's",
                   port);
}

/* If the relay's listener shows on this machine, a port could lead to itself. */
static gboolean
listen_for_reverse (DfsSandbox *self, guint port, guint local, GCancellable *cancellable,
                    GError **error)
{
  g_autoptr (GArray) checked = g_array_new (FALSE, FALSE, sizeof (guint));
  g_array_append_val (checked, port);
  gboolean was_free = port == local && is_free_here (local);
  return dfs_reverses_store (self, port, local, error)
         && update (self, checked, 0, cancellable, error)
         && (!was_free || is_free_here (local) || fail_shared (port, error));
}

static gboolean
remove_reverse (DfsSandbox *self, guint port, GCancellable *cancellable, GError **error)
{
  if (!dfs_reverses_store (self, port, 0, error))
    return FALSE;
  /* If this fails the port leads nowhere, and the relay frees it later. */
  if (dfs_sandbox_peek_state (self) == DFS_STATE_RUNNING)
    update (self, NULL, port, cancellable, NULL);
  return TRUE;
}

static void
audit_verb (DfsSandbox *self, const char *event, guint port, guint local)
{
  json_object *members = json_object_new_object ();
  dfs_json_set_int (members, "port", port);
  dfs_json_set_int (members, "local", local);
  dfs_audit (dfs_sandbox_get_provider (self), dfs_sandbox_get_name (self), DFS_AUDIT_ACTIONS, event,
             members, NULL);
}

gboolean
dfs_sandbox_reverse (DfsSandbox *self, guint port, guint local, GCancellable *cancellable,
                     GError **error)
{
  if (!dfs_sandbox_wait_ready (self, cancellable, error))
    return FALSE;
  if (port == load_proxy_port (self))
    return dfs_fail (error, DFS_ERROR_EXISTS, "Give another PORT",
                     "The sandbox's port %u leads to the proxy", port);
  gboolean is_new = dfs_reverses_find (self, port) == 0;
  g_autoptr (GError) failure = NULL;
  if (listen_for_reverse (self, port, local, cancellable, &failure))
    {
      audit_verb (self, "reverse", port, local);
      return TRUE;
    }
  if (is_new && dfs_error_is (failure, DFS_ERROR_UNSUPPORTED))
    dfs_reverses_store (self, port, 0, NULL);
  else if (is_new && dfs_reverses_find (self, port) == local)
    remove_reverse (self, port, cancellable, NULL);
  return dfs_propagate (error, &failure);
}

gboolean
dfs_sandbox_unreverse (DfsSandbox *self, guint port, GCancellable *cancellable, GError **error)
{
  if (!dfs_sandbox_catch_up (self, cancellable, error))
    return FALSE;
  guint local = dfs_reverses_find (self, port);
  if (local == 0)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, "Take the port from the reverses in {info}",
                     "Port %u is not reversed", port);
  if (!remove_reverse (self, port, cancellable, error))
    return FALSE;
  audit_verb (self, "unreverse", port, local);
  return TRUE;
}

gboolean
dfs_sandbox_connect (DfsSandbox *self, const DfsNetworkOptions *options, GCancellable *cancellable,
                     GError **error)
{
  g_autoptr (GArray) reverses = dfs_reverses_parse (options->reverses, error);
  if (reverses == NULL)
    return FALSE;
  for (guint i = 0; i < reverses->len; i++)
    {
      DfsReverse reverse = g_array_index (reverses, DfsReverse, i);
      if (dfs_reverses_find (self, reverse.port) != reverse.local
          && !dfs_sandbox_reverse (self, reverse.port, reverse.local, cancellable, error))
        return FALSE;
    }
  return (options->allow_hosts == NULL && options->gateways == NULL)
         || dfs_sandbox_update_network (self, cancellable, error);
}
