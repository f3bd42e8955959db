#include "provider/lib/http/url.h"

#include "base/error.h"

#define URL_REMEDY "Use a URL such as https://example.com; plain http:// is for loopback only"

static GUri *
parse (const char *url)
{
  /* GLib and libcurl could disagree about the host of a URL that holds any of these. */
  for (const char *p = url; *p != '\0'; p++)
    if (!g_ascii_isgraph (*p) || *p == '\\' || *p == '#')
      return NULL;
  g_autoptr (GUri) uri = g_uri_parse (url, G_URI_FLAGS_ENCODED, NULL);
  if (uri == NULL || g_uri_get_host (uri) == NULL || *g_uri_get_host (uri) == '\0'
      || g_uri_get_userinfo (uri) != NULL)
    return NULL;
  return g_steal_pointer (&uri);
}

static gboolean
host_is_loopback (const char *host)
{
  g_autoptr (GInetAddress) address = g_inet_address_new_from_string (host);
  return address != NULL ? g_inet_address_get_is_loopback (address)
                         : g_ascii_strcasecmp (host, "localhost") == 0;
}

gboolean
dfs_url_is_loopback (const char *url)
{
  g_autoptr (GUri) uri = parse (url);
  return uri != NULL && host_is_loopback (g_uri_get_host (uri));
}

char *
dfs_url_dup_origin (const char *url)
{
  const char *slashes = strstr (url, "//");
  const char *host = slashes != NULL ? slashes + 2 : url;
  return g_strndup (url, host - url + strcspn (host, "/?"));
}

gboolean
dfs_url_check (const char *url, GError **error)
{
  /* The URL itself stays out of the messages, since a bad one may hold a password. */
  g_autoptr (GUri) uri = parse (url);
  const char *scheme = uri != NULL ? g_uri_get_scheme (uri) : "";
  if (g_str_equal (scheme, "https"))
    return TRUE;
  if (!g_str_equal (scheme, "http"))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, URL_REMEDY,
                     "not an https URL with a host and no user name");
  if (!host_is_loopback (g_uri_get_host (uri)))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, URL_REMEDY,
                     "plain http would send credentials to %s unencrypted", g_uri_get_host (uri));
  return TRUE;
}

char *
dfs_url_dup_base (const DfsPoolConfig *config, const char *key, const char *url, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!dfs_url_check (url, &failure))
    {
      dfs_pool_config_fail (config, key, error, URL_REMEDY, "%s", failure->message);
      return NULL;
    }
  if (strchr (url, '?') != NULL)
    {
      dfs_pool_config_fail (config, key, error, "Remove the '?' and what follows it",
                            "the URL has a query");
      return NULL;
    }
  gsize length = strlen (url);
  while (url[length - 1] == '/')
    length--;
  return g_strndup (url, length);
}

char *
dfs_url_escape (const char *text)
{
  /* As path segments, these two would name another resource. */
  if (g_str_equal (text, ".") || g_str_equal (text, ".."))
    return g_strdup (text[1] == '\0' ? "%2E" : "%2E%2E");
  return g_uri_escape_string (text, NULL, FALSE);
}

static void
add_pair (GString *text, const char *separator, const char *name, const char *value)
{
  if (value == NULL)
    return;
  g_string_append_printf (text, "%s%s=", separator, name);
  g_string_append_uri_escaped (text, value, NULL, FALSE);
}

void
dfs_url_add_query (GString *url, const char *name, const char *value)
{
  add_pair (url, strchr (url->str, '?') != NULL ? "&" : "?", name, value);
}

void
dfs_url_add_field (GString *form, const char *name, const char *value)
{
  add_pair (form, form->len != 0 ? "&" : "", name, value);
}
