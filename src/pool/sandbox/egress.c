#include "pool/sandbox/egress.h"

#include <termios.h>

#include "base/report.h"
#include "network/proxy/proxy.h"
#include "pool/audit/log.h"
#include "pool/sandbox/grants.h"
#include "pool/sandbox/own-network.h"
#include "pool/sandbox/sandbox-private.h"

#define LOOPBACK "localhost,127.0.0.1,::1"
#define REPORT_WINDOW DFS_SECONDS (60)

enum
{
  REPORTS_PER_WINDOW = 20,
  N_REPORT_BUDGETS = 64,
};

/* What has been reported in the present window. Sandboxes whose serials collide share one. */
typedef struct
{
  gint64 end;
  guint count;
  guint hashes[REPORTS_PER_WINDOW];
} ReportBudget;

/* A list of the pool's means nothing to an older or attached sandbox whose network is open. */
static GStrv
dup_hosts (gpointer sandbox)
{
  return dfs_own_network_peek (sandbox) != DFS_NETWORK_OPEN ? dfs_grants_dup_hosts (sandbox)
                                                            : g_new0 (char *, 1);
}

static gboolean
has_hosts (DfsSandbox *sandbox)
{
  g_auto (GStrv) hosts = dup_hosts (sandbox);
  return *hosts != NULL;
}

DfsNetwork
dfs_sandbox_get_network (DfsSandbox *self)
{
  DfsNetwork own = dfs_own_network_peek (self);
  return own == DFS_NETWORK_NONE && has_hosts (self) ? DFS_NETWORK_LISTED : own;
}

gboolean
dfs_egress_is_wanted (DfsSandbox *sandbox)
{
  g_auto (GStrv) gateways = dfs_grants_dup_gateways (sandbox);
  return *gateways != NULL || has_hosts (sandbox);
}

static void
add_list (json_object *object, const char *key, GStrv taken)
{
  g_auto (GStrv) items = taken;
  json_object *array = dfs_json_add_array (object, key);
  for (char **item = items; *item != NULL; item++)
    json_object_array_add (array, json_object_new_string (*item));
}

void
dfs_egress_describe (DfsSandbox *sandbox, json_object *info)
{
  dfs_json_set_string (info, "network", dfs_network_name (dfs_sandbox_get_network (sandbox)));
  add_list (info, "allowed_hosts", dup_hosts (sandbox));
  add_list (info, "gateways", dfs_grants_dup_gateways (sandbox));
}

static const DfsGateway *
find_gateway (gpointer sandbox, const char *name, char **out_placeholder, GError **error)
{
  g_auto (GStrv) granted = dfs_grants_dup_gateways (sandbox);
  if (!g_strv_contains ((const char *const *) granted, name))
    {
      dfs_fail (error, DFS_ERROR_DENIED,
                "Use the URL in the gateway's variable, and make the sandbox with --gateway NAME",
                "This sandbox has no gateway '%.40s'", name);
      return NULL;
    }
  GPtrArray *defined = dfs_sandbox_get_provider (sandbox)->config->gateways;
  const DfsGateway *gateway = dfs_gateways_find (defined, name, error);
  g_autofree char *purpose = g_strconcat ("gateway ", name, NULL);
  g_autofree char *secret =
      gateway != NULL ? dfs_grants_dup_secret (sandbox, purpose, error) : NULL;
  if (secret == NULL)
    return NULL;
  *out_placeholder = g_strconcat ("placeholder-", secret, NULL);
  return gateway;
}

/* Others may share the loopback of a sandbox that we did not isolate ourselves. */
static gboolean
needs_password (DfsSandbox *sandbox)
{
  return !dfs_context_can (dfs_sandbox_get_context (sandbox), DFS_CAN_ISOLATE)
         || dfs_sandbox_is_attached (sandbox);
}

static void
set_variable (GHashTable *env, const char *name, const char *value)
{
  g_hash_table_insert (env, g_strdup (name), g_strdup (value));
}

static gboolean
add_proxy_variables (DfsSandbox *sandbox, guint port, GHashTable *env, GError **error)
{
  g_autofree char *password =
      needs_password (sandbox) ? dfs_grants_dup_secret (sandbox, "proxy", error) : NULL;
  if (needs_password (sandbox) && password == NULL)
    return FALSE;
  g_autofree char *url =
      password != NULL
          ? g_strdup_printf ("http://" DFS_PROXY_USER ":%s@127.0.0.1:%u", password, port)
          : g_strdup_printf ("http://127.0.0.1:%u", port);
  set_variable (env, "HTTP_PROXY", url);
  set_variable (env, "http_proxy", url);
  set_variable (env, "HTTPS_PROXY", url);
  set_variable (env, "https_proxy", url);
  set_variable (env, "NO_PROXY", LOOPBACK);
  set_variable (env, "no_proxy", LOOPBACK);
  set_variable (env, "NODE_USE_ENV_PROXY", "1");
  return TRUE;
}

gboolean
dfs_egress_add_variables (DfsSandbox *sandbox, guint port, GHashTable *env, GError **error)
{
  g_auto (GStrv) names = dfs_grants_dup_gateways (sandbox);
  for (char **name = names; *name != NULL; name++)
    {
      g_autoptr (GError) failure = NULL;
      g_autofree char *placeholder = NULL;
      const DfsGateway *gateway = find_gateway (sandbox, *name, &placeholder, &failure);
      /* A gateway that has left the configuration stops no command. */
      if (gateway == NULL)
        {
          dfs_sandbox_fail (sandbox, &failure, NULL);
          continue;
        }
      g_autofree char *url = g_strdup_printf ("http://127.0.0.1:%u/%s", port, *name);
      set_variable (env, gateway->url_variable, url);
      set_variable (env, gateway->key_variable, placeholder);
    }
  return !has_hosts (sandbox) || add_proxy_variables (sandbox, port, env, error);
}

/* A sandbox can cause refusals at will, and must not push all else out of errors. */
static gboolean
may_report (DfsSandbox *sandbox, const char *message)
{
  static GMutex lock;
  static ReportBudget budgets[N_REPORT_BUDGETS];
  DFS_LOCK (&lock);
  ReportBudget *budget = &budgets[dfs_sandbox_get_serial (sandbox) % N_REPORT_BUDGETS];
  if (dfs_monotonic_time () >= budget->end)
    {
      budget->end = dfs_monotonic_time () + REPORT_WINDOW;
      budget->count = 0;
    }
  guint hash = g_str_hash (message) ^ (guint) dfs_sandbox_get_serial (sandbox);
  for (guint i = 0; i < budget->count; i++)
    if (budget->hashes[i] == hash)
      return FALSE;
  if (budget->count == REPORTS_PER_WINDOW)
    return FALSE;
  budget->hashes[budget->count++] = hash;
  return TRUE;
}

static gboolean
is_screen_taken (void)
{
  struct termios modes;
  return tcgetattr (STDERR_FILENO, &modes) == 0 && (modes.c_lflag & ICANON) == 0;
}

/* Few programs show the body of a proxy's refusal, and the command has no errors file. */
static void
report (DfsSandbox *sandbox, const GError *failure)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  if (failure->domain != DFS_ERROR || !may_report (sandbox, failure->message))
    return;
  if (context->cache_options != NULL)
    dfs_report (context->name, dfs_sandbox_get_name (sandbox), failure);
  else if (!is_screen_taken ())
    {
      g_autofree char *text = dfs_error_describe (failure);
      g_autofree char *printable = dfs_printable (text);
      g_warning ("%s", printable);
    }
}

static void
note (gpointer sandbox, const DfsProxyEvent *event)
{
  json_object *members = json_object_new_object ();
  if (event->gateway != NULL)
    dfs_json_set_string (members, "gateway", event->gateway);
  if (event->target != NULL)
    {
      dfs_json_set_string (members, "host", event->target->host);
      dfs_json_set_int (members, "port", event->target->port);
    }
  dfs_json_set_bool (members, "allowed", event->allowed);
  if (event->method != NULL)
    dfs_json_set_string (members, "method", event->method);
  if (event->path != NULL)
    dfs_json_set_string (members, "path", event->path);
  if (event->status != 0)
    dfs_json_set_int (members, "status", event->status);
  dfs_audit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox), DFS_AUDIT_NETWORK,
             event->gateway != NULL ? "gateway" : "connect", members, event->failure);
  if (event->failure != NULL)
    report (sandbox, event->failure);
}

void
dfs_egress_serve (DfsSandbox *sandbox, int fd, GCancellable *cancellable)
{
  g_autofree char *name = g_strconcat (dfs_sandbox_get_context (sandbox)->name, "/",
                                       dfs_sandbox_get_name (sandbox), NULL);
  g_autofree char *password =
      needs_password (sandbox) ? dfs_grants_dup_secret (sandbox, "proxy", NULL) : NULL;
  if (needs_password (sandbox) && password == NULL)
    return;
  g_autoptr (json_object) port = dfs_sandbox_load (sandbox, DFS_MEMBER_PROXY_PORT);
  const DfsProxyPolicy policy = { .sandbox = name,
                                  .password = password,
                                  .port = json_object_get_int (port),
                                  .dup_hosts = dup_hosts,
                                  .find_gateway = find_gateway,
                                  .note = note,
                                  .data = sandbox };
  dfs_proxy_serve (&policy, fd, cancellable);
}
