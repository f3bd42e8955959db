#include "network/proxy/upstream.h"

#include <netdb.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/thread.h"
#include "provider/lib/http/http.h"
#include "provider/lib/http/url.h"

enum
{
  CONNECT_SECONDS = 30,
  WAIT_MILLISECONDS = 1000,
  MAX_ABANDONED = 64,
};

/* Handles that wait for a name lookup after their connection has ended. */
static atomic_uint abandoned;

struct DfsUpstream
{
  DfsClient *client;
  CURLM *multi;
  CURL *easy;
  gboolean may_be_resolving;

  /* Of the present transfer. */
  char *const *rules;
  const DfsEndpoint *target;
  gboolean has_tried; /* an address that is allowed */
  char refused[INET6_ADDRSTRLEN];
  char address[INET6_ADDRSTRLEN];
  char reason[CURL_ERROR_SIZE];
};

DfsUpstream *
dfs_upstream_new (DfsClient *client)
{
  dfs_http_init ();
  DfsUpstream *self = g_new0 (DfsUpstream, 1);
  self->client = client;
  self->multi = curl_multi_init ();
  self->easy = curl_easy_init ();
  curl_multi_setopt (self->multi, CURLMOPT_MAXCONNECTS, 1L);
  return self;
}

static void
free_now (DfsUpstream *self)
{
  curl_multi_remove_handle (self->multi, self->easy);
  curl_easy_cleanup (self->easy);
  curl_multi_cleanup (self->multi);
  g_free (self);
}

static void
free_abandoned (gpointer self)
{
  free_now (self);
  abandoned--;
}

/* Freeing a handle waits for its name lookup, which nothing can interrupt. Beyond a few, the
 * connection itself waits, so that the limit on connections also limits these threads. */
void
dfs_upstream_free (DfsUpstream *self)
{
  if (!self->may_be_resolving)
    free_now (self);
  else if (++abandoned > MAX_ABANDONED || !dfs_run_in_thread (free_abandoned, self, NULL))
    free_abandoned (self);
}

static const char *
get_variable (const char *lower_name)
{
  g_autofree char *upper_name = g_ascii_strup (lower_name, -1);
  const char *value = g_getenv (lower_name);
  return value != NULL && *value != '\0' ? value : g_getenv (upper_name) ?: "";
}

/* libcurl could choose by itself, but does not tell whether it chose a proxy.
 * Returns: (transfer none): this machine's proxy for @url, or "" */
static const char *
choose_proxy (const char *url, const char *scheme)
{
  g_autofree char *name = g_strconcat (scheme, "_proxy", NULL);
  const char *proxy =
      *get_variable (name) != '\0' ? get_variable (name) : get_variable ("all_proxy");
  g_autofree char *origin = dfs_url_dup_origin (url);
  g_auto (GStrv) exempt = g_strsplit_set (get_variable ("no_proxy"), ", ", -1);
  if (*proxy == '\0' || dfs_url_is_loopback (origin)
      || g_strv_contains ((const char *const *) exempt, "*"))
    return "";
  g_autoptr (GProxyResolver) resolver = g_simple_proxy_resolver_new ("http://proxy", exempt);
  g_auto (GStrv) routes = g_proxy_resolver_lookup (resolver, origin, NULL, NULL);
  return routes != NULL && g_str_equal (routes[0], "direct://") ? "" : proxy;
}

static gboolean
check_address (DfsUpstream *self, const char *address)
{
  gboolean allowed =
      self->rules == NULL || dfs_hosts_allow_address (self->rules, self->target, address);
  self->has_tried |= allowed;
  if (!allowed)
    g_strlcpy (self->refused, address, sizeof self->refused);
  return allowed;
}

/* libcurl connects to the very address that it passes here. */
static curl_socket_t
open_socket (void *data, curlsocktype purpose G_GNUC_UNUSED, struct curl_sockaddr *peer)
{
  char address[NI_MAXHOST];
  if (getnameinfo (&peer->addr, peer->addrlen, address, sizeof address, NULL, 0, NI_NUMERICHOST)
          != 0
      || !check_address (data, address))
    return CURL_SOCKET_BAD;
  return socket (peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

/* A connection that is reused may have been made under other rules. */
static int
on_connected (void *data, char *remote, char *local G_GNUC_UNUSED, int remote_port G_GNUC_UNUSED,
              int local_port G_GNUC_UNUSED)
{
  DfsUpstream *self = data;
  self->may_be_resolving = FALSE;
  if (!check_address (self, remote))
    return CURL_PREREQFUNC_ABORT;
  if (self->rules != NULL)
    g_strlcpy (self->address, remote, sizeof self->address);
  return CURL_PREREQFUNC_OK;
}

CURL *
dfs_upstream_prepare (DfsUpstream *self, const char *url, const char *scheme, char *const *rules,
                      const DfsEndpoint *target)
{
  const char *proxy = choose_proxy (url, scheme);
  const char *authorities = g_getenv ("SSL_CERT_FILE");
  self->rules = *proxy == '\0' ? rules : NULL;
  self->target = target;
  self->has_tried = FALSE;
  *self->refused = *self->address = *self->reason = '\0';

  CURL *easy = self->easy;
  curl_multi_remove_handle (self->multi, easy);
  curl_easy_reset (easy);
  curl_easy_setopt (easy, CURLOPT_URL, url);
  curl_easy_setopt (easy, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt (easy, CURLOPT_PROXY, proxy);
  curl_easy_setopt (easy, CURLOPT_NOPROXY, "");
  curl_easy_setopt (easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  if (authorities != NULL && *authorities != '\0')
    curl_easy_setopt (easy, CURLOPT_CAINFO, authorities);
  curl_easy_setopt (easy, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
  curl_easy_setopt (easy, CURLOPT_SSLVERSION, (long) CURL_SSLVERSION_TLSv1_2);
  curl_easy_setopt (easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt (easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt (easy, CURLOPT_CONNECTTIMEOUT, (long) CONNECT_SECONDS);
  curl_easy_setopt (easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt (easy, CURLOPT_LOW_SPEED_TIME, (long) DFS_UPSTREAM_SILENCE_SECONDS);
  curl_easy_setopt (easy, CURLOPT_BUFFERSIZE, (long) DFS_CLIENT_BUFFER_BYTES);
  curl_easy_setopt (easy, CURLOPT_ERRORBUFFER, self->reason);
  curl_easy_setopt (easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
  curl_easy_setopt (easy, CURLOPT_OPENSOCKETDATA, self);
  curl_easy_setopt (easy, CURLOPT_PREREQFUNCTION, on_connected);
  curl_easy_setopt (easy, CURLOPT_PREREQDATA, self);
  return easy;
}

static gboolean
explain (DfsUpstream *self, CURLcode result, GError **error)
{
  if (result == CURLE_OK)
    return TRUE;
  if (*self->refused != '\0' && !self->has_tried)
    return dfs_fail (error, DFS_ERROR_DENIED,
                     "A private address needs the exact name to be allowed, and a loopback or "
                     "link-local one needs the address itself to be allowed too",
                     "The host %s leads to %s, which is not a public address", self->target->host,
                     self->refused);
  return dfs_fail (error, DFS_ERROR_UNAVAILABLE,
                   result == CURLE_PEER_FAILED_VERIFICATION
                       ? "Name the authorities to trust in SSL_CERT_FILE, outside the sandbox"
                       : "Check that the machine which runs differently can reach it",
                   "%s", *self->reason != '\0' ? self->reason : curl_easy_strerror (result));
}

static gboolean
await_activity (DfsUpstream *self, gboolean wants_input, GError **error)
{
  DfsClient *client = self->client;
  struct curl_waitfd others[] = {
    { client->cancelled.fd, CURL_WAIT_POLLIN, 0 },
    { client->fd, wants_input ? CURL_WAIT_POLLIN : 0, 0 },
  };
  curl_multi_poll (self->multi, others, G_N_ELEMENTS (others), WAIT_MILLISECONDS, NULL);
  return dfs_client_check_connected (client, error) && dfs_client_check (client, error);
}

gboolean
dfs_upstream_run (DfsUpstream *self, DfsUpstreamStepFunc step, gpointer data, GError **error)
{
  self->may_be_resolving = TRUE;
  curl_multi_add_handle (self->multi, self->easy);
  for (;;)
    {
      int count;
      CURLMcode code = curl_multi_perform (self->multi, &count);
      if (code != CURLM_OK)
        return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "%s", curl_multi_strerror (code));
      const CURLMsg *done = curl_multi_info_read (self->multi, &count);
      if (done != NULL)
        {
          self->may_be_resolving = FALSE;
          return explain (self, done->data.result, error);
        }
      gboolean wants_input = FALSE;
      if ((step != NULL && !step (data, &wants_input, error))
          || !await_activity (self, wants_input, error))
        return FALSE;
    }
}

void
dfs_upstream_abort (DfsUpstream *self)
{
  if (!self->may_be_resolving)
    curl_multi_remove_handle (self->multi, self->easy);
}

const char *
dfs_upstream_get_address (DfsUpstream *self)
{
  return *self->address != '\0' ? self->address : NULL;
}
