#include "provider/adapters/e2b/envd.h"

#include "provider/lib/hosted/guest-api.h"

#define PORT "49983"
#define ADDRESS_HEADERS(id, route)                                                                 \
  "E2b-Sandbox-Id", (id), "E2b-Sandbox-Port", PORT, "X-Access-Token", (route)->token

/* A frame of a Connect stream is a flag, a big-endian length and that much JSON. */
enum
{
  FRAME_MESSAGE = 0,
  FRAME_LAST = 2,
  FRAME_HEADER_SIZE = 1 + sizeof (guint32),
};

gboolean
dfs_envd_is_domain (const char *text)
{
  return g_ascii_isalnum (*text)
         && text[strspn (text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-")] == '\0';
}

/* Before 0.4.0, envd has no default user. */
static gboolean
needs_user (const char *version)
{
  return version != NULL && g_regex_match_simple ("^0\\.[0-3]\\.", version, 0, 0);
}

gboolean
dfs_envd_find_route (DfsHosted *hosted, json_object *sandbox, DfsRoute *route,
                     GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  static const char *const shared_hosts[] = { "e2b.app", "e2b.dev", "e2b.pro", NULL };
  DfsE2b *self = (DfsE2b *) hosted;
  const char *id = dfs_json_get_string (sandbox, "sandboxID");
  const char *domain = dfs_json_get_string (sandbox, "domain");
  if (domain == NULL || *domain == '\0')
    domain = self->domain;
  if (!dfs_hosted_is_id (id) || !dfs_envd_is_domain (domain))
    return dfs_hosted_fail_malformed (hosted, "address", error);

  if (self->sandbox_url != NULL)
    route->url = g_strdup (self->sandbox_url);
  else if (g_strv_contains (shared_hosts, domain))
    route->url = g_strconcat ("https://sandbox.", domain, NULL);
  else
    route->url = g_strconcat ("https://" PORT "-", id, ".", domain, NULL);
  route->token = g_strdup (dfs_json_get_string (sandbox, "envdAccessToken"));
  route->user = needs_user (dfs_json_get_string (sandbox, "envdVersion")) ? "user" : NULL;
  return TRUE;
}

static GBytes *
frame_start (const DfsExecRequest *request)
{
  g_autoptr (json_object) start = json_object_new_object ();
  json_object *process = dfs_json_add_object (start, "process");
  dfs_json_set_string (process, "cmd", "/bin/sh");
  json_object *args = dfs_json_add_array (process, "args");
  json_object_array_add (args, json_object_new_string ("-c"));
  json_object_array_add (args, json_object_new_string (request->script));
  /* A command cannot start if its working directory has been removed. */
  if (!request->in_workdir)
    dfs_json_set_string (process, "cwd", "/");
  dfs_json_set_bool (start, "stdin", FALSE);

  const char *text = dfs_json_text (start);
  guint32 length = GUINT32_TO_BE ((guint32) strlen (text));
  GString *frame = g_string_new (NULL);
  g_string_append_c (frame, FRAME_MESSAGE);
  g_string_append_len (frame, (const char *) &length, sizeof length);
  g_string_append (frame, text);
  return g_string_free_to_bytes (frame);
}

typedef struct
{
  const char *next;
  gsize left;
  gboolean started;
  gboolean ended;
} Stream;

/* Returns %NULL unless a whole, well-formed frame comes next. */
static json_object *
read_frame (Stream *stream, gboolean *out_last)
{
  if (stream->left < FRAME_HEADER_SIZE)
    return NULL;
  char flag = stream->next[0];
  gsize length = 0;
  for (gsize i = 1; i < FRAME_HEADER_SIZE; i++)
    length = length << CHAR_BIT | (guchar) stream->next[i];
  if ((flag != FRAME_MESSAGE && flag != FRAME_LAST) || length > stream->left - FRAME_HEADER_SIZE)
    return NULL;

  json_object *message = dfs_json_parse (stream->next + FRAME_HEADER_SIZE, length);
  stream->next += FRAME_HEADER_SIZE + length;
  stream->left -= FRAME_HEADER_SIZE + length;
  *out_last = flag == FRAME_LAST;
  return message;
}

static void
take_event (Stream *stream, json_object *event, GByteArray *output)
{
  stream->started |= dfs_json_get (event, "start", json_type_object) != NULL;
  stream->ended |= dfs_json_get (event, "end", json_type_object) != NULL;
  const char *text = dfs_json_get_string (dfs_json_get (event, "data", json_type_object), "stdout");
  if (text == NULL)
    return;
  gsize size = 0;
  g_autofree guchar *bytes = g_base64_decode (text, &size);
  g_byte_array_append (output, bytes, (guint) size);
}

static gboolean
fail_stream (const Stream *stream, json_object *failure, GError **error)
{
  const char *code = dfs_json_get_string (failure, "code");
  const char *message = dfs_json_get_string (failure, "message");
  DfsError kind = DFS_ERROR_OUTCOME_UNKNOWN;
  if (g_strcmp0 (code, "deadline_exceeded") == 0)
    kind = DFS_ERROR_TIMED_OUT;
  else if (!stream->started && g_strcmp0 (code, "invalid_argument") == 0)
    kind = DFS_ERROR_SANDBOX_FAILED;
  g_autofree char *quoted = dfs_http_quote (message != NULL ? message : "no reason given");
  return dfs_fail (error, kind, NULL, "E2B could not run a command: %s", quoted);
}

GBytes *
dfs_envd_parse_stream (GBytes *reply, GError **error)
{
  Stream stream = { 0 };
  stream.next = g_bytes_get_data (reply, &stream.left);
  g_autoptr (GByteArray) output = g_byte_array_new ();
  for (gboolean last = FALSE; !last;)
    {
      g_autoptr (json_object) message = read_frame (&stream, &last);
      if (message == NULL)
        break;
      json_object *failure = dfs_json_get (message, "error", json_type_object);
      if (last && failure != NULL)
        {
          fail_stream (&stream, failure, error);
          return NULL;
        }
      if (last && stream.ended)
        return g_byte_array_free_to_bytes (g_steal_pointer (&output));
      take_event (&stream, dfs_json_get (message, "event", json_type_object), output);
    }
  dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "E2B's reply to a command was cut short");
  return NULL;
}

GBytes *
dfs_envd_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
               GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, error);
  if (route == NULL)
    return NULL;

  g_autofree char *timeout = g_strdup_printf ("%u000", request->timeout);
  const char *headers[] = {
    ADDRESS_HEADERS (id, route),
    "Connect-Protocol-Version",
    "1",
    "Connect-Timeout-Ms",
    request->timeout != 0 ? timeout : NULL,
    "Authorization",
    route->user != NULL ? "Basic dXNlcjo=" : NULL, /* "user:" */
    NULL,
  };
  g_autoptr (GBytes) body = frame_start (request);
  DfsGuestCall call = {
    .path = "/process.Process/Start",
    .request = { .headers = headers,
                 .body = body,
                 .content_type = "application/connect+json",
                 .silence = request->silence,
                 .liveness = request->liveness },
  };
  g_autoptr (DfsHttpReply) reply = dfs_guest_api_run (self, id, route, &call, cancellable, error);
  return reply != NULL ? dfs_envd_parse_stream (reply->body, error) : NULL;
}

gboolean
dfs_envd_upload (DfsProvider *provider, const char *id, const char *path, GBytes *data,
                 gint64 silence, GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, error);
  if (route == NULL)
    return FALSE;

  /* Every version of envd takes a form; only newer ones take a raw body. */
  const char *headers[] = { ADDRESS_HEADERS (id, route), NULL };
  DfsGuestCall call = { "/files", path, { .headers = headers, .silence = silence } };
  return dfs_guest_api_upload (self, id, route, &call, NULL, "file", data, cancellable, error);
}

GBytes *
dfs_envd_download (DfsProvider *provider, const char *id, const char *path, gsize max_size,
                   gint64 silence, GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (DfsRoute) route = dfs_guest_api_find_route (self, id, cancellable, error);
  if (route == NULL)
    return NULL;

  /* The caller has compressed what was worth it, and envd would try the rest again. */
  const char *headers[] = { ADDRESS_HEADERS (id, route), "Accept-Encoding", "identity", NULL };
  DfsGuestCall call = { "/files", path, { .headers = headers, .silence = silence } };
  return dfs_guest_api_download (self, id, route, &call, max_size, cancellable, error);
}
