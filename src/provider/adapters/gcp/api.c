#include "provider/adapters/gcp/api.h"

#include "provider/lib/http/url.h"

#define PAGE_SIZE "100"
#define MAX_PAGES 300
#define MAX_ITEMS 30000
#define MAX_NAME_BYTES 512
#define MAX_CALL_REPLY ((gsize) 4 * 1024 * 1024)
#define LONGEST_RETRY_DELAY 3600

#define RAISE_QUOTA                                                                                \
  "Wait a minute, delete sandboxes that you do not need, or raise the project's quota under "      \
  "IAM & Admin > Quotas in the Google Cloud console"
#define GRANT_ROLE                                                                                 \
  "Check the pool's credentials, grant their account roles/aiplatform.user in the project, and "   \
  "enable aiplatform.googleapis.com there"

/* The numbers of google.rpc.Code, which failed operations carry. */
enum
{
  RPC_INVALID_ARGUMENT = 3,
  RPC_PERMISSION_DENIED = 7,
  RPC_RESOURCE_EXHAUSTED = 8,
};

gboolean
dfs_gcp_name_is_safe (const char *name)
{
  if (name == NULL || strlen (name) > MAX_NAME_BYTES)
    return FALSE;
  gboolean at_start = TRUE;
  for (const char *p = name; *p != '\0'; p++)
    {
      if (!g_ascii_isalnum (*p) && (at_start || strchr ("/._:-", *p) == NULL))
        return FALSE;
      at_start = *p == '/';
    }
  return !at_start;
}

const char *
dfs_gcp_name_get_id (const char *name)
{
  const char *slash = name != NULL ? strrchr (name, '/') : NULL;
  return slash != NULL ? slash + 1 : name;
}

const char *
dfs_gcp_item_get_id (json_object *item)
{
  const char *name = dfs_json_get_string (item, "name");
  return dfs_gcp_name_is_safe (name) ? dfs_gcp_name_get_id (name) : NULL;
}

static DfsHttpReply *
send_with_token (DfsGcp *self, DfsHttpRequest request, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsGcpToken) token = dfs_gcp_tokens_get (self->tokens, cancellable, error);
  if (token == NULL)
    return NULL;
  const char *const headers[] = { "x-goog-user-project", token->quota_project, NULL };
  request.bearer = token->value;
  request.headers = headers;
  DfsHttpReply *reply = dfs_http_send (self->http, &request, cancellable, error);
  if (reply != NULL && reply->status == DFS_HTTP_UNAUTHORIZED)
    dfs_gcp_tokens_reject (self->tokens, token);
  return reply;
}

DfsHttpReply *
dfs_gcp_send (DfsGcp *self, const char *path, DfsHttpRequest request, GCancellable *cancellable,
              GError **error)
{
  g_autofree char *url = g_strconcat (self->api_url, "/", path, NULL);
  request.url = url;
  g_autoptr (DfsHttpReply) reply = send_with_token (self, request, cancellable, error);
  if (reply == NULL || reply->status != DFS_HTTP_UNAUTHORIZED)
    return g_steal_pointer (&reply);
  self->parent.stats.retries++;
  return send_with_token (self, request, cancellable, error);
}

static gint64
get_retry_delay (json_object *status)
{
  json_object *details = dfs_json_get (status, "details", json_type_array);
  for (gsize i = 0; i < dfs_json_length (details); i++)
    {
      const char *delay =
          dfs_json_get_string (json_object_array_get_idx (details, i), "retryDelay");
      double seconds = delay != NULL ? g_ascii_strtod (delay, NULL) : 0;
      if (seconds > 0)
        return DFS_SECONDS (MIN (seconds, LONGEST_RETRY_DELAY));
    }
  return 0;
}

static const char *
get_remedy (DfsError code)
{
  if (code == DFS_ERROR_THROTTLED || code == DFS_ERROR_CAPACITY)
    return RAISE_QUOTA;
  return code == DFS_ERROR_DENIED ? GRANT_ROLE : NULL;
}

gboolean
dfs_gcp_reply_fail (const DfsHttpReply *reply, GError **error)
{
  g_autoptr (json_object) body = dfs_json_parse_bytes (reply->body);
  json_object *status = dfs_json_get (body, "error", json_type_object);
  DfsError code = dfs_http_reply_get_code (reply);
  if (g_strcmp0 (dfs_json_get_string (status, "status"), "FAILED_PRECONDITION") == 0)
    code = DFS_ERROR_INVALID_STATE;

  g_autoptr (GError) failure = NULL;
  dfs_http_reply_fail (reply, code, get_remedy (code), DFS_GCP_SERVICE,
                       dfs_json_get_string (status, "message"), &failure);
  gint64 delay = get_retry_delay (status);
  if (delay > dfs_error_get_retry_after (failure))
    dfs_error_set_retry_after (failure, delay);
  return dfs_propagate (error, &failure);
}

json_object *
dfs_gcp_try (DfsGcp *self, const char *method, const char *path, json_object *body,
             GCancellable *cancellable, GError **error)
{
  if (!g_str_equal (method, "GET")
      && !dfs_limiter_acquire (self->writes, DFS_PRIORITY_INTERACTIVE, self, cancellable, error))
    return NULL;
  DfsHttpRequest request = { .method = method, .json = body, .max_reply = MAX_CALL_REPLY };
  g_autoptr (DfsHttpReply) reply = dfs_gcp_send (self, path, request, cancellable, error);
  if (reply == NULL)
    return NULL;
  if (!dfs_http_reply_is_ok (reply))
    dfs_gcp_reply_fail (reply, error);
  /* Google always sends an object, so an empty body must not be read as an empty list. */
  else if (g_bytes_get_size (reply->body) == 0)
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, DFS_GCP_SERVICE " sent an empty reply");
  else
    return dfs_http_reply_get_json (reply, error);
  return NULL;
}

json_object *
dfs_gcp_call (DfsGcp *self, const char *method, const char *path, json_object *body,
              GCancellable *cancellable, GError **error)
{
  DfsRetry retry = dfs_retry_begin (&self->parent, TRUE);
  while (TRUE)
    {
      g_autoptr (GError) failure = NULL;
      json_object *reply = dfs_gcp_try (self, method, path, body, cancellable, &failure);
      if (reply != NULL || !dfs_retry_again (&retry, failure, cancellable, error))
        return reply;
    }
}

gboolean
dfs_gcp_operation_check (json_object *operation, GError **error)
{
  json_object *status = dfs_json_get (operation, "error", json_type_object);
  if (status == NULL)
    return TRUE;
  gint64 number = dfs_json_get_int (status, "code", 0);
  DfsError code = DFS_ERROR_SANDBOX_FAILED;
  if (number == RPC_RESOURCE_EXHAUSTED)
    code = DFS_ERROR_CAPACITY;
  else if (number == RPC_INVALID_ARGUMENT)
    code = DFS_ERROR_INVALID_REQUEST;
  const char *message = dfs_json_get_string (status, "message");
  g_autofree char *quoted = dfs_http_quote (message != NULL ? message : "no reason given");
  return dfs_fail (error, code, number == RPC_PERMISSION_DENIED ? GRANT_ROLE : get_remedy (code),
                   DFS_GCP_SERVICE " failed the operation (code %" G_GINT64_FORMAT "): %s", number,
                   quoted);
}

const char *
dfs_gcp_operation_get_result (json_object *operation)
{
  return dfs_gcp_item_get_id (dfs_json_get (operation, "response", json_type_object));
}

json_object *
dfs_gcp_operation_refresh (DfsGcp *self, json_object *operation, GCancellable *cancellable,
                           GError **error)
{
  const char *name = dfs_json_get_string (operation, "name");
  if (!dfs_gcp_name_is_safe (name))
    {
      dfs_fail (error, DFS_ERROR_PROTOCOL, "Check the pool's apiURL",
                DFS_GCP_SERVICE " sent an operation with no valid name");
      return NULL;
    }
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) latest = dfs_gcp_call (self, "GET", name, NULL, cancellable, &failure);
  if (latest != NULL)
    return dfs_gcp_operation_check (latest, error) ? g_steal_pointer (&latest) : NULL;
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, "Try again", "%s", failure->message);
  else
    dfs_propagate (error, &failure);
  return NULL;
}

json_object *
dfs_gcp_operation_wait (DfsGcp *self, json_object *operation, const char *what,
                        GCancellable *cancellable, GError **error)
{
  if (!dfs_gcp_operation_check (operation, error))
    return NULL;
  if (dfs_json_get_bool (operation, "done"))
    return json_object_get (operation);
  DfsPoll poll = dfs_poll_begin (DFS_GCP_OPERATION_TIMEOUT);
  while (dfs_poll_again (&poll, what, cancellable, error))
    {
      g_autoptr (json_object) latest =
          dfs_gcp_operation_refresh (self, operation, cancellable, error);
      if (latest == NULL || dfs_json_get_bool (latest, "done"))
        return g_steal_pointer (&latest);
    }
  return NULL;
}

/* In microseconds, since two creates of a race fall in the same second. */
static gint64
get_create_time (json_object *item)
{
  const char *text = dfs_json_get_string (item, "createTime");
  g_autoptr (GDateTime) time = text != NULL ? g_date_time_new_from_iso8601 (text, NULL) : NULL;
  if (time == NULL)
    return G_MAXINT64;
  return DFS_SECONDS (g_date_time_to_unix (time)) + g_date_time_get_microsecond (time);
}

int
dfs_gcp_item_compare (json_object *a, json_object *b)
{
  gint64 first = get_create_time (a);
  gint64 second = get_create_time (b);
  if (first != second)
    return first < second ? -1 : 1;
  return g_strcmp0 (dfs_gcp_item_get_id (a), dfs_gcp_item_get_id (b));
}

static int
compare_elements (gconstpointer a, gconstpointer b)
{
  return dfs_gcp_item_compare (*(json_object *const *) a, *(json_object *const *) b);
}

static void
put_item (gpointer item)
{
  json_object_put (item);
}

static void
add_page (GPtrArray *items, GHashTable *ids, json_object *page, const char *prefix)
{
  for (gsize i = 0; i < dfs_json_length (page); i++)
    {
      json_object *item = json_object_array_get_idx (page, i);
      const char *id = dfs_gcp_item_get_id (item);
      const char *display_name = dfs_json_get_string (item, "displayName");
      gboolean wanted =
          prefix == NULL || (display_name != NULL && g_str_has_prefix (display_name, prefix));
      if (id != NULL && wanted && g_hash_table_add (ids, g_strdup (id)))
        g_ptr_array_add (items, json_object_get (item));
    }
}

static json_object *
get_page (DfsGcp *self, const char *parent, const char *collection, const char *token,
          GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) path = g_string_new (NULL);
  g_string_printf (path, "%s/%s", parent, collection);
  dfs_url_add_query (path, "pageSize", PAGE_SIZE);
  dfs_url_add_query (path, "pageToken", token);
  g_autoptr (GError) failure = NULL;
  json_object *page = dfs_gcp_call (self, "GET", path->str, NULL, cancellable, &failure);
  if (page != NULL)
    return page;
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    dfs_fail (error, DFS_ERROR_CONFIG,
              "Check the pool's project, location and reasoningEngine, and the quota project of "
              "its credentials",
              "There is no %s: %s", parent, failure->message);
  else
    dfs_propagate (error, &failure);
  return NULL;
}

GPtrArray *
dfs_gcp_list (DfsGcp *self, const char *parent, const char *collection, const char *prefix,
              GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) items = g_ptr_array_new_with_free_func (put_item);
  g_autoptr (GHashTable) ids = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autofree char *token = NULL;
  for (guint pages = 0; pages < MAX_PAGES && items->len <= MAX_ITEMS; pages++)
    {
      g_autoptr (json_object) page = get_page (self, parent, collection, token, cancellable, error);
      if (page == NULL)
        return NULL;
      add_page (items, ids, dfs_json_get (page, collection, json_type_array), prefix);
      const char *next = dfs_json_get_string (page, "nextPageToken");
      if (next == NULL || *next == '\0')
        {
          g_ptr_array_sort (items, compare_elements);
          return g_steal_pointer (&items);
        }
      if (g_strcmp0 (next, token) == 0)
        break;
      g_free (token);
      token = g_strdup (next);
    }
  dfs_fail (error, DFS_ERROR_PROTOCOL, "Delete some of them, or give the pool an engine of its own",
            "The list of %s does not end within %d pages", collection, MAX_PAGES);
  return NULL;
}
