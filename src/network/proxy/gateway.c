#include "network/proxy/gateway.h"

#include <openssl/crypto.h>

#include "provider/lib/http/key.h"
#include "provider/lib/http/url.h"

enum
{
  MAX_DECODINGS = 4,
};

gboolean
dfs_gateway_check_url (const DfsGateway *self, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!dfs_url_check (self->url, &failure))
    return dfs_fail (error, DFS_ERROR_CONFIG, dfs_error_remedy (failure), "%s, key url: %s",
                     self->where, failure->message);
  return strchr (self->url, '?') == NULL
         || dfs_fail (error, DFS_ERROR_CONFIG, "Remove the '?' and what follows it",
                      "%s, key url: the URL has a query", self->where);
}

char *
dfs_gateway_read_key (const DfsGateway *self, GError **error)
{
  g_autofree char *remedy =
      self->secret != NULL
          ? g_strdup_printf ("Store the key with 'differently admin secret put %s'", self->secret)
          : g_strdup ("Put the key in the gateway's credentials.file");
  g_autofree char *key = dfs_credentials_read_file (self->credentials_file, remedy, error);
  if (key != NULL && dfs_api_key_is_valid (key))
    return g_steal_pointer (&key);
  if (key != NULL)
    dfs_fail (error, DFS_ERROR_CONFIG, remedy, "%s must hold one API key and nothing else",
              self->credentials_file);
  g_prefix_error (error, "Gateway %s: ", self->name);
  return NULL;
}

/* Servers also take '\' for '/', ignore what follows a ';', and fold look-alikes into ASCII. */
static gboolean
has_dot_segment (const char *path)
{
  g_autofree char *folded = g_utf8_normalize (path, -1, G_NORMALIZE_NFKC);
  g_auto (GStrv) segments = g_strsplit_set (folded, "/\\", -1);
  for (char **segment = segments; *segment != NULL; segment++)
    {
      (*segment)[strcspn (*segment, ";?#")] = '\0';
      g_strstrip (*segment);
      if (**segment != '\0' && (*segment)[strspn (*segment, ".")] == '\0')
        return TRUE;
    }
  return FALSE;
}

/* Each server on the way may decode the path once more. */
static gboolean
is_path_safe (const char *target)
{
  g_autofree char *path = g_strndup (target, strcspn (target, "?"));
  for (int i = 0; i < MAX_DECODINGS && path != NULL && g_utf8_validate (path, -1, NULL); i++)
    {
      if (strchr (path, '%') == NULL)
        return !has_dot_segment (path);
      g_autofree char *encoded = path;
      path = g_uri_unescape_string (encoded, NULL);
    }
  return FALSE;
}

char *
dfs_gateway_map_target (const DfsGateway *self, const char *rest, GError **error)
{
  if ((*rest == '\0' || *rest == '/' || *rest == '?') && is_path_safe (rest))
    return g_strconcat (self->url, rest, NULL);
  dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Send the path in its plain form",
            "Gateway %s refuses a path with a '.' or '..' segment, or with a bad escape",
            self->name);
  return NULL;
}

gboolean
dfs_credentials_match (const char *value, const char *scheme, const char *secret)
{
  gsize length = strlen (scheme);
  if (value == NULL || g_ascii_strncasecmp (value, scheme, length) != 0
      || (length > 0 && value[length] != ' '))
    return FALSE;
  value += length + strspn (value + length, " ");
  return strlen (value) == strlen (secret) && CRYPTO_memcmp (value, secret, strlen (secret)) == 0;
}

gboolean
dfs_gateway_admit (const DfsGateway *self, DfsRequest *request, const char *placeholder,
                   GError **error)
{
  static const char *const rerouting[] = { "Forwarded", "X-Forwarded-Host", "X-Host",
                                           "X-Original-URL", "X-Rewrite-URL" };
  if (self->takes_bearer
      && dfs_credentials_match (dfs_headers_get (request->headers, "Authorization"), "Bearer",
                                placeholder))
    dfs_headers_remove (request->headers, "Authorization");
  else if (!dfs_credentials_match (dfs_headers_get (request->headers, self->header), self->scheme,
                                   placeholder))
    {
      g_autofree char *line = dfs_gateway_format_key (self, "$");
      g_autofree char *remedy = g_strdup_printf ("Send '%s%s'", line, self->key_variable);
      return dfs_fail (error, DFS_ERROR_DENIED, remedy,
                       "A request to gateway %s lacks this sandbox's placeholder key", self->name);
    }
  dfs_headers_remove (request->headers, self->header);
  for (gsize i = 0; i < G_N_ELEMENTS (rerouting); i++)
    dfs_headers_remove (request->headers, rerouting[i]);
  return TRUE;
}

char *
dfs_gateway_format_key (const DfsGateway *self, const char *key)
{
  return g_strconcat (self->header, ": ", self->scheme, *self->scheme != '\0' ? " " : "", key,
                      NULL);
}
