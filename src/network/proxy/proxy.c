#include "network/proxy/proxy.h"

#include "base/error.h"
#include "base/json.h"
#include "base/wait.h"
#include "network/proxy/connect.h"
#include "network/proxy/exchange.h"
#include "network/proxy/gateway.h"

#define HTTP_PREFIX "http://"
#define ESTABLISHED "HTTP/1.1 200 Connection established\r\n\r\n"

/* One request on its way. The functions that serve it return whether another may follow. */
typedef struct
{
  const DfsProxyPolicy *policy;
  DfsClient *client;
  DfsUpstream *upstream;
  DfsRequest *request;
  DfsEndpoint target;
  char *gateway;
  char *path;
  GStrv rules;
  DfsProxyEvent event;
} Call;

static void
call_clear (Call *self)
{
  self->client->recheck = NULL;
  g_clear_pointer (&self->request, dfs_request_free);
  g_free (self->gateway);
  g_free (self->path);
  g_strfreev (self->rules);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Call, call_clear)

static void
note_status (guint status, gpointer data)
{
  Call *self = data;
  self->event.status = status;
  self->policy->note (self->policy->data, &self->event);
}

/* A gateway's clients show the message of an error in this form. */
static char *
format_json_error (const char *message)
{
  g_autoptr (json_object) body = json_object_new_object ();
  json_object *details = dfs_json_add_object (body, "error");
  dfs_json_set_string (details, "type", "gateway_error");
  dfs_json_set_string (details, "message", message);
  return g_strdup (dfs_json_text (body));
}

static void
send_error (Call *self, guint status, const GError *failure)
{
  g_autofree char *cause = dfs_error_describe (failure);
  g_autofree char *message = g_strconcat ("differently: ", cause, NULL);
  g_autofree char *body = self->gateway != NULL ? format_json_error (message) : g_strdup (message);
  g_autoptr (GString) reply = g_string_new (NULL);
  g_string_printf (reply, "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n", status,
                   http_status_str (status),
                   self->gateway != NULL ? "application/json" : "text/plain; charset=utf-8",
                   strlen (body) + 1);
  if (status == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED)
    g_string_append (reply, "Proxy-Authenticate: Basic realm=\"differently\"\r\n");
  g_string_append (reply, "Connection: close\r\n\r\n");
  if (g_strcmp0 (self->event.method, "HEAD") != 0)
    g_string_append_printf (reply, "%s\n", body);
  self->client->recheck = NULL;
  if (dfs_client_write (self->client, reply->str, reply->len, NULL))
    dfs_client_linger (self->client);
}

static gboolean
refuse (Call *self, guint status, const GError *failure)
{
  self->event.failure = failure;
  note_status (status, self);
  send_error (self, status, failure);
  return FALSE;
}

/* For a request that was allowed, and then failed. */
static gboolean
give_up (Call *self, const GError *failure)
{
  if (self->event.status != 0)
    return FALSE;
  if (failure->domain != DFS_ERROR) /* the sandbox has hung up, or we are closing */
    {
      self->event.failure = failure;
      note_status (0, self);
      return FALSE;
    }
  self->event.allowed = !dfs_error_is (failure, DFS_ERROR_DENIED);
  return refuse (self,
                 !self->event.allowed                         ? HTTP_STATUS_FORBIDDEN
                 : dfs_error_is (failure, DFS_ERROR_PROTOCOL) ? HTTP_STATUS_BAD_REQUEST
                                                              : HTTP_STATUS_BAD_GATEWAY,
                 failure);
}

static void
allow (Call *self, gboolean (*recheck) (gpointer data, GError **error))
{
  self->event.allowed = TRUE;
  self->client->recheck = recheck;
  self->client->recheck_data = self;
  self->client->checked = dfs_monotonic_time ();
}

static gboolean
pass_on (Call *self, DfsExchange *exchange)
{
  exchange->client = self->client;
  exchange->upstream = self->upstream;
  exchange->request = self->request;
  exchange->on_reply = note_status;
  exchange->data = self;
  g_autoptr (GError) failure = NULL;
  if (!dfs_exchange_run (exchange, &failure))
    return give_up (self, failure);
  if (!self->request->is_complete)
    dfs_client_linger (self->client);
  return self->request->is_complete && self->request->keep_alive;
}

static void
set_path (Call *self, const char *rest)
{
  self->event.path = self->path = g_strndup (rest, strcspn (rest, "?"));
}

static gboolean
recheck_gateway (gpointer data, GError **error)
{
  Call *self = data;
  g_autofree char *placeholder = NULL;
  return self->policy->find_gateway (self->policy->data, self->gateway, &placeholder, error)
         != NULL;
}

static gboolean
serve_gateway (Call *self, const char *target)
{
  gsize length = strcspn (target + 1, "/?");
  const char *rest = target + 1 + length;
  self->event.gateway = self->gateway = g_strndup (target + 1, length);
  set_path (self, rest);
  g_autoptr (GError) failure = NULL;
  g_autofree char *placeholder = NULL;
  const DfsGateway *gateway =
      self->policy->find_gateway (self->policy->data, self->gateway, &placeholder, &failure);
  if (gateway == NULL)
    return refuse (self, HTTP_STATUS_FORBIDDEN, failure);
  if (!dfs_gateway_admit (gateway, self->request, placeholder, &failure))
    return refuse (self, HTTP_STATUS_UNAUTHORIZED, failure);
  g_autofree char *url = dfs_gateway_map_target (gateway, rest, &failure);
  if (url == NULL)
    return refuse (self, HTTP_STATUS_BAD_REQUEST, failure);

  allow (self, recheck_gateway);
  g_autofree char *key = dfs_gateway_read_key (gateway, &failure);
  if (key == NULL)
    return give_up (self, failure);
  g_autofree char *key_line = dfs_gateway_format_key (gateway, key);
  g_autoptr (DfsRedactor) redactor = dfs_redactor_new (key);
  CURL *handle = dfs_upstream_prepare (self->upstream, url, "https", NULL, NULL);
  return pass_on (self,
                  &(DfsExchange){ .handle = handle, .key_line = key_line, .redactor = redactor });
}

static gboolean
fail_not_listed (Call *self, GError **error)
{
  DfsEndpoint shown = self->target;
  if (shown.port == DFS_PORT_HTTP || shown.port == DFS_PORT_HTTPS)
    shown.port = 0;
  g_autofree char *rule = dfs_endpoint_format (&shown);
  g_autofree char *remedy =
      g_strdup_printf ("Outside the sandbox, run 'differently ctl %s allow %s', or start it with "
                       "--allow-host %s",
                       self->policy->sandbox, rule, rule);
  return dfs_fail (error, DFS_ERROR_DENIED, remedy, "The host %s is not allowed", rule);
}

static gboolean
recheck_host (gpointer data, GError **error)
{
  Call *self = data;
  g_auto (GStrv) rules = self->policy->dup_hosts (self->policy->data);
  const char *address = dfs_upstream_get_address (self->upstream);
  return (address != NULL ? dfs_hosts_allow_address (rules, &self->target, address)
                          : dfs_hosts_match (rules, &self->target) != DFS_MATCH_NONE)
         || fail_not_listed (self, error);
}

static gboolean
has_password (Call *self)
{
  if (self->policy->password == NULL)
    return TRUE;
  g_autofree char *pair = g_strconcat (DFS_PROXY_USER ":", self->policy->password, NULL);
  g_autofree char *encoded = g_base64_encode ((const guchar *) pair, strlen (pair));
  return dfs_credentials_match (dfs_headers_get (self->request->headers, "Proxy-Authorization"),
                                "Basic", encoded);
}

/* Returns %FALSE once it has refused the request. */
static gboolean
admit_host (Call *self)
{
  g_autoptr (GError) failure = NULL;
  self->event.target = &self->target;
  if (!has_password (self))
    {
      dfs_fail (&failure, DFS_ERROR_DENIED, "Use the whole URL in HTTPS_PROXY",
                "A request to the proxy lacks this sandbox's password");
      /* Clients such as git try without it first. */
      if (dfs_headers_count (self->request->headers, "Proxy-Authorization") > 0)
        return refuse (self, HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED, failure);
      send_error (self, HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED, failure);
      return FALSE;
    }
  self->rules = self->policy->dup_hosts (self->policy->data);
  if (dfs_hosts_match (self->rules, &self->target) == DFS_MATCH_NONE)
    {
      fail_not_listed (self, &failure);
      return refuse (self, HTTP_STATUS_FORBIDDEN, failure);
    }
  allow (self, recheck_host);
  return TRUE;
}

/* A client that ignores NO_PROXY asks the proxy for a gateway's URL. */
static gboolean
is_own_port (const Call *self)
{
  return self->target.port == self->policy->port && g_str_equal (self->target.host, "127.0.0.1");
}

/* The text stays out of the message, since it may hold a password. */
static gboolean
refuse_target (Call *self)
{
  g_autoptr (GError) failure = NULL;
  dfs_fail (&failure, DFS_ERROR_DENIED,
            "Ask for http://HOST/PATH, or use CONNECT HOST:PORT for HTTPS and other protocols",
            "A request to the proxy has an invalid host, or a URL that is not plain http");
  return refuse (self, HTTP_STATUS_FORBIDDEN, failure);
}

static gboolean
serve_connect (Call *self)
{
  if (!dfs_endpoint_parse (&self->target, self->request->target->str) || self->target.port == 0)
    return refuse_target (self);
  if (is_own_port (self))
    return dfs_client_write (self->client, ESTABLISHED, strlen (ESTABLISHED), NULL);
  if (!admit_host (self))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  CURL *server = dfs_connect_open (self->upstream, self->rules, &self->target, &failure);
  if (server == NULL)
    return give_up (self, failure);
  note_status (HTTP_STATUS_OK, self);
  if (dfs_client_write (self->client, ESTABLISHED, strlen (ESTABLISHED), NULL))
    dfs_connect_carry (self->client, server);
  return FALSE;
}

static gboolean
serve_url (Call *self, const char *target)
{
  if (g_ascii_strncasecmp (target, HTTP_PREFIX, strlen (HTTP_PREFIX)) != 0)
    return refuse_target (self);
  target += strlen (HTTP_PREFIX);
  const char *rest = target + strcspn (target, "/?");
  g_autofree char *given = g_strndup (target, rest - target);
  if (!dfs_endpoint_parse (&self->target, given))
    return refuse_target (self);
  self->target.port = self->target.port ?: DFS_PORT_HTTP;
  if (is_own_port (self) && *rest == '/')
    return serve_gateway (self, rest);
  set_path (self, rest);
  if (!admit_host (self))
    return FALSE;
  g_autofree char *authority = dfs_endpoint_format (&self->target);
  g_autofree char *url = g_strconcat (HTTP_PREFIX, authority, *rest == '/' ? "" : "/", rest, NULL);
  CURL *handle = dfs_upstream_prepare (self->upstream, url, "http", self->rules, &self->target);
  return pass_on (self, &(DfsExchange){ .handle = handle });
}

static gboolean
serve_request (const DfsProxyPolicy *policy, DfsClient *client, DfsUpstream *upstream)
{
  g_autoptr (GError) failure = NULL;
  g_auto (Call)
      self = { policy, client, upstream, .request = dfs_client_read_head (client, &failure) };
  if (self.request == NULL)
    return dfs_error_is (failure, DFS_ERROR_PROTOCOL)
           && refuse (&self, HTTP_STATUS_BAD_REQUEST, failure);
  const char *target = self.request->target->str;
  self.event.method = self.request->method;
  if (g_str_equal (self.request->method, "CONNECT"))
    return serve_connect (&self);
  return *target == '/' ? serve_gateway (&self, target) : serve_url (&self, target);
}

void
dfs_proxy_serve (const DfsProxyPolicy *policy, int fd, GCancellable *cancellable)
{
  g_autoptr (DfsClient) client = dfs_client_new (fd, cancellable);
  g_autoptr (DfsUpstream) upstream = dfs_upstream_new (client);
  while (dfs_client_check (client, NULL) && serve_request (policy, client, upstream))
    continue;
}
