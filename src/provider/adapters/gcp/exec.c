#include "provider/adapters/gcp/exec.h"

#include "provider/adapters/gcp/resource.h"
#include "provider/adapters/gcp/sandbox.h"

/* The first two chunks are the path /exec and the port 8080. */
#define ENVELOPE_START                                                                             \
  "{\"inputs\":[{\"mimeType\":\"application/x.sandbox-request-uri\",\"data\":\"L2V4ZWM=\"},"       \
  "{\"mimeType\":\"application/x.sandbox-request-port\",\"data\":\"ODA4MA==\"},"                   \
  "{\"mimeType\":\"application/json\",\"data\":\""
#define ENVELOPE_END "\"}]}"
#define PROXY_FAILURE "Execution Failed"
#define ENVELOPE_ROOM ((gsize) 4 * 1024 * 1024)

/* Most failures share one status, so the message tells them apart. The first match counts. */
static const struct
{
  const char *pattern;
  DfsError code;
  const char *remedy;
} failures[] = {
  { "*DEADLINE_EXCEEDED*command exceeded*", DFS_ERROR_TIMED_OUT, NULL },
  { "*Unable to reach the sandbox environment*", DFS_ERROR_NOT_RUN,
    "Wait for the sandbox to start, or make a new one" },
  { "*environment is paused*", DFS_ERROR_PAUSED, NULL },
  { "*DEADLINE_EXCEEDED*", DFS_ERROR_OUTCOME_UNKNOWN, NULL },
  { "*Response size too large*", DFS_ERROR_REPLY_TOO_BIG, NULL },
  { "*" PROXY_FAILURE "*Argument list too long*", DFS_ERROR_INVALID_REQUEST,
    "Lower the pool's maxCommandBytes to 131071 or less" },
  { "*" PROXY_FAILURE ". Error: INVALID_ARGUMENT*", DFS_ERROR_INVALID_REQUEST, NULL },
  { "*" PROXY_FAILURE "*No such file or directory*", DFS_ERROR_SANDBOX_FAILED,
    "Its working directory or its shell is gone, so make a new sandbox" },
  { "*" PROXY_FAILURE "*", DFS_ERROR_OUTCOME_UNKNOWN, NULL },
};

static GBytes *
encode_request (const DfsExecRequest *request)
{
  g_autoptr (json_object) inner = json_object_new_object ();
  json_object_object_add (inner, "command", json_object_new_string (request->script));
  dfs_json_set_int (inner, "timeout", MAX (request->timeout, 1));
  /* A working directory that was removed would fail every command. */
  if (!request->in_workdir)
    dfs_json_set_string (inner, "cwd", "/");
  const char *text = dfs_json_text (inner);
  gsize length = strlen (text);

  char *body = g_malloc (sizeof ENVELOPE_START + (length / 3 + 1) * 4 + sizeof ENVELOPE_END);
  char *end = g_stpcpy (body, ENVELOPE_START);
  end += EVP_EncodeBlock ((guchar *) end, (const guchar *) text, (int) length);
  end = g_stpcpy (end, ENVELOPE_END);
  return g_bytes_new_take (body, end - body);
}

/* Takes either alphabet, padded or not. */
static json_object *
decode_chunk (const char *data)
{
  g_autofree char *standard = NULL;
  if (strchr (data, '-') != NULL || strchr (data, '_') != NULL)
    {
      standard = g_strdelimit (g_strdelimit (g_strdup (data), "-", '+'), "_", '/');
      data = standard;
    }
  gsize length = strlen (data);
  g_autofree guchar *text = g_malloc (length / 4 * 3 + 3);
  int state = 0;
  guint save = 0;
  gsize size = g_base64_decode_step (data, length, text, &state, &save);
  if (length % 4 >= 2)
    size += g_base64_decode_step ("==", 4 - length % 4, text + size, &state, &save);
  return dfs_json_parse ((const char *) text, size);
}

static json_object *
decode_envelope (json_object *envelope)
{
  json_object *outputs = dfs_json_get (envelope, "outputs", json_type_array);
  for (gsize i = 0; i < dfs_json_length (outputs); i++)
    {
      const char *data = dfs_json_get_string (json_object_array_get_idx (outputs, i), "data");
      if (data != NULL && *data != '\0')
        return decode_chunk (data);
    }
  return NULL;
}

static void
put_json (gpointer value)
{
  json_object_put (value);
}

/* Frees each form of the reply once the next is made, since many large ones are in flight. */
static GBytes *
take_output (DfsHttpReply *reply, GError **error)
{
  json_object *envelope = dfs_http_reply_get_json (reply, error);
  dfs_http_reply_free (reply);
  if (envelope == NULL)
    return NULL;
  g_autoptr (json_object) result = decode_envelope (envelope);
  json_object_put (envelope);

  json_object *output = dfs_json_get (result, "stdout", json_type_string);
  if (output == NULL)
    {
      dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN,
                "Check that the pool's template is a shell sandbox",
                "The sandbox's reply holds no command output");
      return NULL;
    }
  return g_bytes_new_with_free_func (json_object_get_string (output),
                                     (gsize) json_object_get_string_len (output), put_json,
                                     g_steal_pointer (&result));
}

/* A bare failed precondition means expired or not running, and only the sandbox can tell which. */
static gboolean
explain_by_state (DfsGcp *self, const char *name, const GError *failure, GCancellable *cancellable,
                  GError **error)
{
  g_autoptr (GError) absence = NULL;
  g_autoptr (json_object) item = dfs_gcp_try (self, "GET", name, NULL, cancellable, &absence);
  if (dfs_error_is_cancelled (absence))
    return dfs_propagate (error, &absence);
  DfsState state = item != NULL ? dfs_gcp_resource_get_state (item) : DFS_STATE_RUNNING;
  if (state == DFS_STATE_GONE || dfs_error_is (absence, DFS_ERROR_NOT_FOUND))
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "The sandbox has expired or was deleted");
  if (state == DFS_STATE_ERROR)
    return dfs_gcp_fail_terminated (error);
  if (state == DFS_STATE_RUNNING)
    return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "%s", failure->message);
  gboolean paused = state == DFS_STATE_PAUSED || state == DFS_STATE_PAUSING;
  return dfs_fail (error, paused ? DFS_ERROR_PAUSED : DFS_ERROR_NOT_RUN, NULL, "The sandbox is %s",
                   dfs_state_name (state));
}

static gboolean
explain (DfsGcp *self, const char *name, const DfsHttpReply *reply, GCancellable *cancellable,
         GError **error)
{
  g_autoptr (json_object) body = dfs_json_parse_bytes (reply->body);
  const char *text =
      dfs_json_get_string (dfs_json_get (body, "error", json_type_object), "message");
  g_autofree char *message = g_utf8_make_valid (text != NULL ? text : "", -1);
  for (gsize i = 0; i < G_N_ELEMENTS (failures); i++)
    if (g_pattern_match_simple (failures[i].pattern, message))
      return dfs_http_reply_fail (reply, failures[i].code, failures[i].remedy, DFS_GCP_SERVICE,
                                  message, error);

  g_autoptr (GError) failure = NULL;
  dfs_gcp_reply_fail (reply, &failure);
  if (dfs_error_is (failure, DFS_ERROR_INVALID_STATE))
    return explain_by_state (self, name, failure, cancellable, error);
  /* What does not come from the API itself, such as an HTML 404, says nothing of the command. */
  if (dfs_error_is (failure, DFS_ERROR_UNAVAILABLE)
      || dfs_error_is (failure, DFS_ERROR_SANDBOX_FAILED))
    return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "%s", failure->message);
  return dfs_propagate (error, &failure);
}

GBytes *
dfs_gcp_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
              GCancellable *cancellable, GError **error)
{
  DfsGcp *self = (DfsGcp *) provider;
  g_autofree char *name = dfs_gcp_resource_dup_path (self, DFS_KIND_SANDBOX, id, error);
  if (name == NULL)
    return NULL;
  g_autofree char *path = g_strconcat (name, ":execute", NULL);
  g_autoptr (GBytes) body = encode_request (request);
  DfsHttpRequest post = { .method = "POST",
                          .body = body,
                          .max_reply = 2 * provider->reply_bytes + ENVELOPE_ROOM,
                          .silence = request->silence,
                          .liveness = request->liveness };
  g_autoptr (DfsHttpReply) reply = dfs_gcp_send (self, path, post, cancellable, error);
  if (reply == NULL)
    return NULL;
  if (dfs_http_reply_is_ok (reply))
    return take_output (g_steal_pointer (&reply), error);
  explain (self, name, reply, cancellable, error);
  return NULL;
}
