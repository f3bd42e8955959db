#include "provider/adapters/daytona/toolbox.h"

#include "provider/adapters/daytona/sandboxes.h"
#include "provider/lib/hosted/guest-api.h"
#include "provider/lib/http/url.h"

/* The toolbox pipes a command to zsh or bash, which read a pipe one byte at a time, and mixes
 * stderr into stdout. So the script goes in a variable, and this line hands it to sh. */
#define SCRIPT_VARIABLE "DLY_SCRIPT"
#define LAUNCHER                                                                                   \
  "set -- \"$" SCRIPT_VARIABLE "\"; unset " SCRIPT_VARIABLE                                        \
  "; exec sh -c \"$1\" </dev/null 2>/dev/null"

gboolean
dfs_toolbox_find_route (DfsHosted *self, json_object *sandbox, DfsRoute *route,
                        GCancellable *cancellable, GError **error)
{
  const char *id = dfs_json_get_string (sandbox, "id");
  const char *proxy = dfs_json_get_string (sandbox, "toolboxProxyUrl");
  g_autoptr (json_object) asked = NULL;
  if (proxy == NULL || *proxy == '\0')
    {
      DfsControlCall call = {
        .method = "GET",
        .path = DFS_DAYTONA_SANDBOXES,
        .id = id,
        .tail = "/toolbox-proxy-url",
        .once = TRUE,
      };
      asked = dfs_hosted_call (self, &call, cancellable, error);
      if (asked == NULL)
        return FALSE;
      proxy = dfs_json_get_string (asked, "url");
    }

  /* Our key goes there. */
  if (proxy == NULL || !dfs_hosted_is_id (id) || !dfs_url_check (proxy, NULL)
      || (dfs_url_is_loopback (proxy) && !dfs_url_is_loopback (self->api_url)))
    return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check the pool's apiURL",
                     "Daytona names a toolbox address that is not safe to send the key to");
  route->url = g_strconcat (proxy, g_str_has_suffix (proxy, "/") ? "" : "/", id, NULL);
  return TRUE;
}

static GBytes *
read_result (DfsHosted *self, const DfsHttpReply *reply, GError **error)
{
  g_autoptr (json_object) json = dfs_http_reply_get_json (reply, error);
  if (json == NULL)
    return NULL;
  json_object *result = dfs_json_get (json, "result", json_type_string);
  if (result == NULL)
    {
      dfs_hosted_fail_malformed (self, "result", error);
      return NULL;
    }

  const char *text = json_object_get_string (result);
  if (dfs_json_get_int (json, "exitCode", 0) >= 0)
    return g_bytes_new (text, (gsize) json_object_get_string_len (result));
  /* It could not start, or a signal ended it. */
  g_autofree char *quoted = dfs_http_quote (text);
  dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "Daytona could not run a command: %s", quoted);
  return NULL;
}

GBytes *
dfs_toolbox_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                  GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_string (body, "command", LAUNCHER);
  dfs_json_set_string (dfs_json_add_object (body, "envs"), SCRIPT_VARIABLE, request->script);
  dfs_json_set_int (body, "timeout", request->timeout);
  /* A command cannot start if its working directory has been removed. */
  if (!request->in_workdir)
    dfs_json_set_string (body, "cwd", "/");
  DfsGuestCall call = {
    .path = "/process/execute",
    .request = { .bearer = self->key.value,
                 .json = body,
                 .silence = request->silence,
                 .liveness = request->liveness },
  };

  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, &failure);
  g_autoptr (DfsHttpReply) reply =
      route != NULL ? dfs_guest_api_run (self, id, route, &call, cancellable, &failure) : NULL;
  if (reply != NULL)
    return read_result (self, reply, error);
  dfs_propagate (error, &failure);
  return NULL;
}

gboolean
dfs_toolbox_upload (DfsProvider *provider, const char *id, const char *path, GBytes *data,
                    gint64 silence, GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, error);
  /* The only upload that both old and new toolboxes have. */
  DfsGuestCall call = {
    "/files/bulk-upload",
    path,
    { .bearer = self->key.value, .silence = silence },
  };
  return route != NULL
         && dfs_guest_api_upload (self, id, route, &call, "files[0].path", "files[0].file", data,
                                  cancellable, error);
}

GBytes *
dfs_toolbox_download (DfsProvider *provider, const char *id, const char *path, gsize max_size,
                      gint64 silence, GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, error);
  if (route == NULL)
    return NULL;
  DfsGuestCall call = { "/files/download",
                        path,
                        { .bearer = self->key.value, .silence = silence } };
  return dfs_guest_api_download (self, id, route, &call, max_size, cancellable, error);
}
