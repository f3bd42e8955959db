#include "provider/lib/hosted/guest-api.h"

#include "base/wait.h"
#include "provider/lib/http/url.h"

#include <errno.h>

enum
{
  HTTP_INSUFFICIENT_STORAGE = 507,
  ROOM_FOR_AN_ERROR = 64 * 1024,
  /* How much a reply may be longer than the output in it, which may come in tiny frames. */
  MAX_EXPANSION = 4,
  BOUNDARY_LENGTH = 40,
};

static gboolean
check_running (DfsHosted *self, json_object *sandbox, GError **error)
{
  switch (self->service->get_state (sandbox))
    {
    case DFS_STATE_RUNNING:
      return TRUE;
    case DFS_STATE_PAUSING:
    case DFS_STATE_PAUSED:
      return dfs_fail (error, DFS_ERROR_PAUSED, NULL, "The sandbox is paused");
    case DFS_STATE_GONE:
      return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox was deleted");
    case DFS_STATE_ERROR:
      return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL, "%s says that the sandbox has failed",
                       self->service->title);
    default:
      return dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "The sandbox is still starting");
    }
}

DfsRoute *
dfs_guest_api_find_route (DfsHosted *self, const char *id, GCancellable *cancellable,
                          GError **error)
{
  DfsRoute *known = dfs_routes_lookup (self->routes, id);
  if (known != NULL)
    return known;

  DfsControlCall call = {
    .method = "GET", .path = self->service->sandbox_path, .id = id, .once = TRUE
  };
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (GError) failure = NULL;
  g_autoptr (json_object) sandbox = dfs_hosted_call (self, &call, cancellable, &failure);
  g_autoptr (DfsRoute) route = dfs_route_new ();
  if (sandbox != NULL && check_running (self, sandbox, &failure)
      && self->service->find_route (self, sandbox, route, cancellable, &failure))
    {
      dfs_routes_keep (self->routes, id, route);
      return g_steal_pointer (&route);
    }

  if (dfs_error_is (failure, DFS_ERROR_PAUSED)
      && dfs_routes_was_restarting (self->routes, id, asked))
    {
      dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "The sandbox is being given more time");
      return NULL;
    }
  /* Whatever the outcome of this lookup, the command has not been sent. */
  if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
    failure->code = DFS_ERROR_NOT_RUN;
  dfs_propagate (error, &failure);
  return NULL;
}

static DfsHttpReply *
send_call (DfsHosted *self, const DfsRoute *route, const DfsGuestCall *call,
           GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) url = g_string_new (route->url);
  g_string_append (url, call->path);
  dfs_url_add_query (url, "path", call->file);
  if (call->file != NULL)
    dfs_url_add_query (url, "username", route->user);
  DfsHttpRequest request = call->request;
  request.url = url->str;
  return dfs_http_send (self->http, &request, cancellable, error);
}

/* Whether the request was rejected, by the guest or by the proxy in front of it. */
static gboolean
was_refused (const DfsHttpReply *reply)
{
  if (reply->status < DFS_HTTP_SERVER_ERROR)
    return reply->status != DFS_HTTP_REQUEST_TIMEOUT;
  /* E2B's proxy names the sandbox that it could not find. If it names a port too, it may have
   * delivered the request before the connection broke. */
  g_autoptr (json_object) json = dfs_json_parse_bytes (reply->body);
  return dfs_json_get_string (json, "sandboxId") != NULL
         && !json_object_object_get_ex (json, "port", NULL);
}

/* A sandbox that has stopped or gone shows as almost any status, so only the control API can tell.
 * If the request may have run, that is left to the next attempt: %DFS_ERROR_PAUSED promises that
 * this one did not. */
static gboolean
check_still_running (DfsHosted *self, const char *id, const DfsHttpReply *reply,
                     GCancellable *cancellable, GError **error)
{
  if (reply->status == DFS_HTTP_TOO_MANY_REQUESTS)
    return TRUE;
  dfs_routes_forget (self->routes, id);
  if (!was_refused (reply))
    return TRUE;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, error);
  return route != NULL;
}

/* For a sandbox that is running, as far as we know. */
static gboolean
fail_reply (DfsHosted *self, const DfsHttpReply *reply, GError **error)
{
  g_autoptr (GError) failure = NULL;
  dfs_hosted_fail (self, reply, &failure);
  if (reply->status == DFS_HTTP_REQUEST_TIMEOUT)
    return dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "%s", failure->message);
  /* The control API has just taken our key, so the guest is starting or its token has changed. */
  if (was_refused (reply) && reply->status != DFS_HTTP_TOO_MANY_REQUESTS
      && reply->status != DFS_HTTP_FORBIDDEN && reply->status != DFS_HTTP_TOO_LARGE)
    return dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "%s", failure->message);
  return dfs_propagate (error, &failure);
}

DfsHttpReply *
dfs_guest_api_run (DfsHosted *self, const char *id, const DfsRoute *route, const DfsGuestCall *call,
                   GCancellable *cancellable, GError **error)
{
  DfsGuestCall bounded = *call;
  bounded.request.method = "POST";
  bounded.request.max_reply = self->base.reply_bytes * MAX_EXPANSION + ROOM_FOR_AN_ERROR;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsHttpReply) reply = send_call (self, route, &bounded, cancellable, &failure);
  if (reply != NULL && dfs_http_reply_is_ok (reply))
    return g_steal_pointer (&reply);

  if (dfs_error_is (failure, DFS_ERROR_PROTOCOL))
    dfs_fail (error, DFS_ERROR_REPLY_TOO_BIG, NULL, "%s", failure->message);
  else if (reply == NULL)
    dfs_propagate (error, &failure);
  else if (check_still_running (self, id, reply, cancellable, error))
    fail_reply (self, reply, error);
  return NULL;
}

/* Both servers pass on the text of strerror(). Returns 0 if the file is not at fault. */
static int
find_errno (const DfsHttpReply *reply, gboolean reading)
{
  static const struct
  {
    const char *words;
    int number;
  } causes[] = {
    { "no space left", ENOSPC }, { "quota exceeded", EDQUOT },   { "permission denied", EACCES },
    { "read-only file", EROFS }, { "not a directory", ENOTDIR }, { "is a directory", EISDIR },
    { "no such file", ENOENT },  { "file too large", EFBIG },
  };
  if (reply->status == HTTP_INSUFFICIENT_STORAGE)
    return ENOSPC;
  if (reply->status == DFS_HTTP_TOO_MANY_REQUESTS)
    return 0;

  g_autofree char *message = dfs_hosted_dup_message (reply);
  g_autofree char *lower = g_ascii_strdown (message, -1);
  for (gsize i = 0; i < G_N_ELEMENTS (causes); i++)
    if (strstr (lower, causes[i].words) != NULL)
      return causes[i].number;
  if (reading && dfs_http_reply_get_code (reply) == DFS_ERROR_NOT_FOUND)
    return ENOENT;
  return reading && reply->status == DFS_HTTP_FORBIDDEN ? EACCES : 0;
}

static DfsHttpReply *
transfer (DfsHosted *self, const char *id, const DfsRoute *route, const DfsGuestCall *call,
          GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsHttpReply) reply = send_call (self, route, call, cancellable, error);
  if (reply == NULL || dfs_http_reply_is_ok (reply))
    return g_steal_pointer (&reply);
  if (!check_still_running (self, id, reply, cancellable, error))
    return NULL;

  gboolean reading = call->request.body == NULL;
  int number = find_errno (reply, reading);
  if (number != 0)
    dfs_fail_errno (error, number, "Cannot %s a scratch file in the sandbox",
                    reading ? "read" : "write");
  else
    fail_reply (self, reply, error);
  return NULL;
}

gboolean
dfs_guest_api_upload (DfsHosted *self, const char *id, const DfsRoute *route,
                      const DfsGuestCall *call, const char *path_field, const char *data_field,
                      GBytes *data, GCancellable *cancellable, GError **error)
{
  gsize size = 0;
  const char *bytes = g_bytes_get_data (data, &size);
  g_autofree char *boundary = dfs_random_id (BOUNDARY_LENGTH);
  GString *form = g_string_new (NULL);
  if (path_field != NULL)
    g_string_append_printf (form,
                            "--%s\r\nContent-Disposition: form-data; name=\"%s\"\r\n\r\n%s\r\n",
                            boundary, path_field, call->file);
  g_string_append_printf (form,
                          "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"piece\""
                          "\r\nContent-Type: application/octet-stream\r\n\r\n",
                          boundary, data_field);
  g_string_append_len (form, bytes, (gssize) size);
  g_string_append_printf (form, "\r\n--%s--\r\n", boundary);

  g_autoptr (GBytes) body = g_string_free_to_bytes (form);
  g_autofree char *type = g_strconcat ("multipart/form-data; boundary=", boundary, NULL);
  DfsGuestCall post = *call;
  post.file = path_field == NULL ? call->file : NULL;
  post.request.method = "POST";
  post.request.body = body;
  post.request.content_type = type;
  g_autoptr (DfsHttpReply) reply = transfer (self, id, route, &post, cancellable, error);
  return reply != NULL;
}

GBytes *
dfs_guest_api_download (DfsHosted *self, const char *id, const DfsRoute *route,
                        const DfsGuestCall *call, gsize max_size, GCancellable *cancellable,
                        GError **error)
{
  DfsGuestCall get = *call;
  get.request.method = "GET";
  get.request.max_reply = MAX (max_size, ROOM_FOR_AN_ERROR);
  g_autoptr (DfsHttpReply) reply = transfer (self, id, route, &get, cancellable, error);
  if (reply == NULL)
    return NULL;
  if (g_bytes_get_size (reply->body) <= max_size)
    return g_bytes_ref (reply->body);
  dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A scratch file is larger than the sandbox said");
  return NULL;
}
