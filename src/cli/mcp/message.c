#include "cli/mcp/message.h"

#include <string.h>

#define META_PREFIX "io.modelcontextprotocol/"

static const char *const handshake_revisions[] = {
  "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07", NULL,
};

const char *
dfs_mcp_choose_revision (const char *offered)
{
  return offered != NULL && g_strv_contains (handshake_revisions, offered) ? offered
                                                                           : handshake_revisions[0];
}

json_object *
dfs_mcp_copy (json_object *value)
{
  json_object *copy = NULL;
  if (value != NULL)
    json_object_deep_copy (value, &copy, NULL);
  return copy;
}

void
dfs_mcp_add_identity (json_object *object, const char *key)
{
  json_object *identity = dfs_json_add_object (object, key);
  dfs_json_set_string (identity, "name", "differently");
  dfs_json_set_string (identity, "version", PACKAGE_VERSION);
}

static json_object *
envelope_new (void)
{
  json_object *message = json_object_new_object ();
  dfs_json_set_string (message, "jsonrpc", "2.0");
  return message;
}

json_object *
dfs_mcp_reply_take (const DfsMcpMessage *request, json_object *result)
{
  if (request->stateless)
    {
      dfs_json_set_string (result, "resultType", "complete");
      dfs_mcp_add_identity (dfs_json_add_object (result, "_meta"), META_PREFIX "serverInfo");
    }
  json_object *reply = envelope_new ();
  json_object_object_add (reply, "id", dfs_mcp_copy (request->id));
  json_object_object_add (reply, "result", result);
  return reply;
}

json_object *
dfs_mcp_error (json_object *id, DfsMcpErrorCode code, const char *message)
{
  json_object *reply = envelope_new ();
  /* JSON-RPC says null for an id that could not be read, but MCP's schema allows no null. */
  if (id != NULL)
    json_object_object_add (reply, "id", dfs_mcp_copy (id));
  json_object *error = dfs_json_add_object (reply, "error");
  dfs_json_set_int (error, "code", code);
  dfs_json_set_string (error, "message", message);
  return reply;
}

json_object *
dfs_mcp_notification_take (const char *method, json_object *params)
{
  json_object *message = envelope_new ();
  dfs_json_set_string (message, "method", method);
  json_object_object_add (message, "params", params);
  return message;
}

static json_object *
refuse_revision (json_object *id, const char *requested)
{
  json_object *reply = dfs_mcp_error (id, DFS_MCP_UNKNOWN_REVISION, "Unsupported protocol version");
  json_object *data = dfs_json_add_object (json_object_object_get (reply, "error"), "data");
  json_object_array_add (dfs_json_add_array (data, "supported"),
                         json_object_new_string (DFS_MCP_STATELESS_REVISION));
  dfs_json_set_string (data, "requested", requested);
  return reply;
}

/* Returns: (transfer full) (nullable): the refusal */
static json_object *
read_revision (DfsMcpMessage *request)
{
  json_object *meta = dfs_json_get (request->params, "_meta", json_type_object);
  const char *revision = dfs_json_get_string (meta, META_PREFIX "protocolVersion");
  json_object *capabilities =
      dfs_json_get (meta, META_PREFIX "clientCapabilities", json_type_object);
  if (revision == NULL && capabilities == NULL && !g_str_equal (request->method, "server/discover"))
    return NULL;

  if (revision != NULL && !g_str_equal (revision, DFS_MCP_STATELESS_REVISION))
    return refuse_revision (request->id, revision);
  if (revision == NULL || capabilities == NULL)
    return dfs_mcp_error (request->id, DFS_MCP_INVALID_PARAMS,
                          "params._meta needs " META_PREFIX "protocolVersion and " META_PREFIX
                          "clientCapabilities");
  request->stateless = TRUE;
  return NULL;
}

static gboolean
has_member (json_object *object, const char *key)
{
  return json_object_object_get_ex (object, key, NULL);
}

static void
add_refusal (DfsMcpLine *self, json_object *refusal)
{
  DfsMcpMessage message = { .refusal = refusal };
  g_array_append_val (self->messages, message);
}

static void
add_message (DfsMcpLine *self, json_object *json)
{
  /* Ignore responses: we send no requests, and replying to one could start a loop. */
  if (!has_member (json, "method") && (has_member (json, "result") || has_member (json, "error")))
    return;

  DfsMcpMessage message = {
    .id = dfs_json_get (json, "id", json_type_string),
    .method = dfs_json_get_string (json, "method"),
    .params = dfs_json_get (json, "params", json_type_object),
  };
  if (message.id == NULL)
    message.id = dfs_json_get (json, "id", json_type_int);

  json_object *refusal = NULL;
  if (message.method == NULL || g_strcmp0 (dfs_json_get_string (json, "jsonrpc"), "2.0") != 0
      || (message.id == NULL && has_member (json, "id")))
    refusal = dfs_mcp_error (message.id, DFS_MCP_INVALID_REQUEST,
                             "A request needs jsonrpc \"2.0\", a method, and a string or an "
                             "integer as its id");
  else if (message.id != NULL && message.params == NULL
           && json_object_object_get (json, "params") != NULL)
    refusal = dfs_mcp_error (message.id, DFS_MCP_INVALID_PARAMS, "params must be an object");
  else if (message.id != NULL)
    refusal = read_revision (&message);

  if (refusal != NULL)
    add_refusal (self, refusal);
  else
    g_array_append_val (self->messages, message);
}

enum
{
  ESCAPE_LENGTH = sizeof "\\uD800" - 1
};

/* Whether @text starts with \uDx, where x is in @digits. */
static gboolean
is_surrogate (const char *text, const char *end, const char *digits)
{
  return end - text >= ESCAPE_LENGTH && text[0] == '\\' && text[1] == 'u'
         && g_ascii_tolower (text[2]) == 'd' && strchr (digits, g_ascii_tolower (text[3])) != NULL;
}

/* json-c silently replaces lone surrogates, which would put wrong bytes in a file. */
static gboolean
has_lone_surrogate (const char *text, const char *end)
{
  while (text < end && (text = memchr (text, '\\', end - text)) != NULL)
    {
      if (is_surrogate (text, end, "89ab") && is_surrogate (text + ESCAPE_LENGTH, end, "cdef"))
        text += ESCAPE_LENGTH;
      else if (is_surrogate (text, end, "89abcdef"))
        return TRUE;
      text += 2;
    }
  return FALSE;
}

static void
message_clear (gpointer data)
{
  json_object_put (((DfsMcpMessage *) data)->refusal);
}

DfsMcpLine *
dfs_mcp_line_parse (const char *text, gsize length)
{
  DfsMcpLine *self = g_new0 (DfsMcpLine, 1);
  self->messages = g_array_new (FALSE, FALSE, sizeof (DfsMcpMessage));
  g_array_set_clear_func (self->messages, message_clear);
  while (length > 0 && g_ascii_isspace (text[length - 1]))
    length--;
  if (length == 0)
    return self;

  self->json = g_utf8_validate_len (text, length, NULL) ? dfs_json_parse (text, length) : NULL;
  if (self->json == NULL)
    {
      add_refusal (self, dfs_mcp_error (NULL, DFS_MCP_PARSE_ERROR,
                                        "Each line must be one JSON object, in UTF-8"));
      return self;
    }

  self->lone_surrogate = has_lone_surrogate (text, text + length);
  self->batch = dfs_json_length (self->json) > 0;
  if (!self->batch)
    add_message (self, self->json);
  for (gsize i = 0; i < dfs_json_length (self->json); i++)
    add_message (self, json_object_array_get_idx (self->json, i));
  return self;
}

void
dfs_mcp_line_free (DfsMcpLine *self)
{
  g_array_unref (self->messages);
  json_object_put (self->json);
  g_free (self);
}
