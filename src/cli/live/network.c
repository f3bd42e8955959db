#include "cli/live/network.h"

#include <errno.h>

#include "base/loopback.h"
#include "base/thread.h"
#include "cli/live/network.sh.h"
#include "network/proxy/proxy.h"
#include "pool/network.h"
#include "pool/sandbox/grants.h"
#include "pool/sandbox/own-network.h"

#define GREETING "Hello from outside the sandbox\n"
#define REFUSED_HOST "refused.invalid"

enum
{
  FIRST_PORT = 20000, /* these are below the ports that a system gives to connections */
  LAST_PORT = 29999,
  PORT_ATTEMPTS = 5,
};

/* Greets each connection, and closes it. */
typedef struct
{
  DfsListeningSocket *socket;
  GCancellable *stop;
  GThread *thread;
} Greeter;

static gpointer
greet (gpointer data)
{
  Greeter *self = data;
  for (GSocket *peer; (peer = g_socket_accept (self->socket, self->stop, NULL)) != NULL;
       g_object_unref (peer))
    g_socket_send (peer, GREETING, strlen (GREETING), self->stop, NULL);
  return NULL;
}

/* Returns its port, or 0. */
static guint
greeter_start (Greeter *self, GError **error)
{
  self->stop = g_cancellable_new ();
  self->socket = dfs_loopback_listen (0, error);
  self->thread = self->socket != NULL ? dfs_thread_new ("greeter", greet, self, error) : NULL;
  return self->thread != NULL ? dfs_loopback_get_port (self->socket) : 0;
}

static void
greeter_clear (Greeter *self)
{
  g_cancellable_cancel (self->stop);
  g_clear_pointer (&self->thread, g_thread_join);
  g_clear_pointer (&self->socket, dfs_loopback_stop_listening);
  g_clear_object (&self->stop);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Greeter, greeter_clear)

/* @call: of a function in network.sh. Returns: (transfer full): the reply */
static char *
ask (DfsTrial *trial, const char *call, const char *request, GError **error)
{
  g_autofree char *command = g_strconcat (network_sh, call, NULL);
  g_autoptr (GHashTable) env = g_hash_table_new (g_str_hash, g_str_equal);
  g_hash_table_insert (env, (char *) "DFS_REQUEST", (char *) request);
  return dfs_trial_run_with (trial, trial->sandbox, command, env, error);
}

static guint
reverse_a_port (DfsTrial *trial, guint local, GError **error)
{
  for (int attempt = 1;; attempt++)
    {
      guint port = g_random_int_range (FIRST_PORT, LAST_PORT + 1);
      g_autoptr (GError) failure = NULL;
      if (dfs_sandbox_reverse (trial->sandbox, port, local, trial->interrupted, &failure))
        return port;
      if (attempt == PORT_ATTEMPTS
          || (!g_error_matches (failure, DFS_ERRNO, EADDRINUSE)
              && !dfs_error_is (failure, DFS_ERROR_EXISTS)))
        return dfs_propagate (error, &failure);
    }
}

gboolean
dfs_step_tunnel (DfsTrial *trial, GError **error)
{
  g_auto (Greeter) greeter = { 0 };
  guint local = greeter_start (&greeter, error);
  guint port = local != 0 ? reverse_a_port (trial, local, error) : 0;
  if (port == 0)
    return FALSE;
  g_autofree char *call = g_strdup_printf ("dfs_ask %u", port);
  g_autofree char *reply = ask (trial, call, "", error);
  return dfs_sandbox_unreverse (trial->sandbox, port, trial->interrupted,
                                reply != NULL ? error : NULL)
         && reply != NULL
         && dfs_trial_expect (g_str_has_suffix (reply, GREETING),
                              "What this machine sent through the tunnel did not arrive", error);
}

static char *
ask_proxy (DfsTrial *trial, const char *target, GError **error)
{
  g_autofree char *password = dfs_grants_dup_secret (trial->sandbox, "proxy", error);
  if (password == NULL)
    return NULL;
  g_autofree char *pair = g_strconcat (DFS_PROXY_USER ":", password, NULL);
  g_autofree char *encoded = g_base64_encode ((const guchar *) pair, strlen (pair));
  g_autofree char *request = g_strdup_printf (
      "CONNECT %s HTTP/1.1\r\nProxy-Authorization: Basic %s\r\n\r\n", target, encoded);
  return ask (trial, "dfs_ask_proxy", request, error);
}

static gboolean
try_both_hosts (DfsTrial *trial, const char *allowed_host, GError **error)
{
  g_autofree char *passed = ask_proxy (trial, allowed_host, error);
  g_autofree char *refused = passed != NULL ? ask_proxy (trial, REFUSED_HOST ":443", error) : NULL;
  return refused != NULL
         && dfs_trial_expect (g_str_has_suffix (passed, GREETING),
                              "The proxy did not pass an allowed host", error)
         && dfs_trial_expect (strstr (refused, "HTTP/1.1 403 ") != NULL,
                              "The proxy did not refuse a host that is not allowed", error);
}

gboolean
dfs_step_refused_host (DfsTrial *trial, GError **error)
{
  if (!dfs_own_network_learn (trial->sandbox, trial->interrupted, error))
    return FALSE;
  DfsNetwork network = dfs_own_network_peek (trial->sandbox);
  if (network == DFS_NETWORK_OPEN)
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "",
                     "The sandbox's network is open, so no host is refused");
  if (network == DFS_NETWORK_UNKNOWN)
    trial->caveat = "The proxy refused it, but the sandbox may have a network of its own";

  g_auto (Greeter) greeter = { 0 };
  guint local = greeter_start (&greeter, error);
  g_autofree char *host = g_strdup_printf ("127.0.0.1:%u", local);
  const DfsNetworkOptions options = { .allow_hosts = (char *[]){ host, NULL } };
  if (local == 0 || !dfs_grants_add (trial->sandbox, &options, trial->interrupted, error))
    return FALSE;
  gboolean passed = try_both_hosts (trial, host, error);
  return dfs_grants_remove_host (trial->sandbox, host, passed ? error : NULL) && passed;
}
