/* What an HTTP reply means. */
#include "provider/lib/http/http.h"

#include "base/report.h"
#include "base/wait.h"

#include <curl/curl.h>

#define MAX_QUOTED_BYTES 600
#define LONGEST_RETRY_AFTER 3600

void
dfs_http_reply_free (DfsHttpReply *self)
{
  g_bytes_unref (self->body);
  g_hash_table_unref (self->headers);
  g_free (self);
}

const char *
dfs_http_reply_get_header (const DfsHttpReply *self, const char *name)
{
  g_autofree char *key = g_ascii_strdown (name, -1);
  return g_hash_table_lookup (self->headers, key);
}

gint64
dfs_http_reply_get_date (const DfsHttpReply *self)
{
  const char *text = dfs_http_reply_get_header (self, "Date");
  time_t date = text != NULL ? curl_getdate (text, NULL) : -1;
  return date > 0 ? date : dfs_real_time () / G_USEC_PER_SEC;
}

/* Retry-After has seconds or a date. Returns microseconds, or 0. */
static gint64
get_retry_after (const DfsHttpReply *self)
{
  const char *text = dfs_http_reply_get_header (self, "Retry-After");
  if (text == NULL)
    return 0;
  char *end;
  double seconds = g_ascii_strtod (text, &end);
  if (*end != '\0')
    seconds = difftime (curl_getdate (text, NULL), dfs_real_time () / G_USEC_PER_SEC);
  return seconds > 0 ? DFS_SECONDS (MIN (seconds, LONGEST_RETRY_AFTER)) : 0;
}

json_object *
dfs_http_reply_get_json (const DfsHttpReply *self, GError **error)
{
  if (g_bytes_get_size (self->body) == 0)
    return json_object_new_object ();
  json_object *value = dfs_json_parse_bytes (self->body);
  if (value == NULL)
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "The provider's reply (HTTP %d) is not JSON",
              self->status);
  return value;
}

DfsError
dfs_http_reply_get_code (const DfsHttpReply *self)
{
  switch (self->status)
    {
    case DFS_HTTP_BAD_REQUEST:
    case DFS_HTTP_TOO_LARGE:
    case DFS_HTTP_UNPROCESSABLE:
      return DFS_ERROR_INVALID_REQUEST;
    case DFS_HTTP_UNAUTHORIZED:
    case DFS_HTTP_FORBIDDEN:
      return DFS_ERROR_DENIED;
    case DFS_HTTP_PAYMENT_REQUIRED:
      return DFS_ERROR_CAPACITY;
    case DFS_HTTP_NOT_FOUND:
    case DFS_HTTP_GONE:
      {
        g_autoptr (json_object) body = dfs_json_parse_bytes (self->body);
        return body != NULL ? DFS_ERROR_NOT_FOUND : DFS_ERROR_UNAVAILABLE;
      }
    case DFS_HTTP_REQUEST_TIMEOUT:
      return DFS_ERROR_OUTCOME_UNKNOWN;
    case DFS_HTTP_CONFLICT:
      return DFS_ERROR_INVALID_STATE;
    case DFS_HTTP_TOO_MANY_REQUESTS:
      return DFS_ERROR_THROTTLED;
    case DFS_HTTP_NOT_IMPLEMENTED:
      return DFS_ERROR_UNSUPPORTED;
    default:
      if (self->status >= DFS_HTTP_SERVER_ERROR)
        return DFS_ERROR_OUTCOME_UNKNOWN;
      return self->status < DFS_HTTP_BAD_REQUEST ? DFS_ERROR_UNAVAILABLE : DFS_ERROR_SANDBOX_FAILED;
    }
}

char *
dfs_http_quote (const char *text)
{
  g_autofree char *start = g_strndup (text, MAX_QUOTED_BYTES);
  return dfs_printable (g_strstrip (start));
}

gboolean
dfs_http_reply_fail (const DfsHttpReply *self, DfsError code, const char *remedy,
                     const char *service, const char *message, GError **error)
{
  if (remedy == NULL && code == DFS_ERROR_UNAVAILABLE && self->status < DFS_HTTP_SERVER_ERROR)
    remedy = "Check the pool's apiURL and any proxy on the way";
  g_autofree char *quoted = dfs_http_quote (message != NULL ? message : "");
  g_autoptr (GError) failure = NULL;
  dfs_fail (&failure, code, remedy, "%s answered HTTP %d%s%s", service, self->status,
            *quoted != '\0' ? ": " : "", quoted);
  dfs_error_set_retry_after (failure, get_retry_after (self));
  return dfs_propagate (error, &failure);
}
