/* The JSON-RPC messages of the Model Context Protocol, one line each. No input or output here. */
#pragma once

#include "base/json.h"

/* The revision that has no handshake: each request names it. */
#define DFS_MCP_STATELESS_REVISION "2026-07-28"

typedef enum
{
  DFS_MCP_PARSE_ERROR = -32700,
  DFS_MCP_INVALID_REQUEST = -32600,
  DFS_MCP_UNKNOWN_METHOD = -32601,
  DFS_MCP_INVALID_PARAMS = -32602,
  DFS_MCP_UNKNOWN_REVISION = -32022,
} DfsMcpErrorCode;

/* Exactly one of @method and @refusal is set. All but @refusal belongs to the line. */
typedef struct
{
  json_object *id; /* NULL in a notification */
  const char *method;
  json_object *params; /* nullable */
  gboolean stateless;
  json_object *refusal; /* the reply to a malformed message */
} DfsMcpMessage;

typedef struct
{
  json_object *json;
  GArray *messages; /* of DfsMcpMessage, without those that need no action */
  gboolean batch;
  gboolean lone_surrogate; /* some string is not Unicode, and reads with U+FFFD in its place */
} DfsMcpLine;

/* Takes any bytes and never fails: what is wrong with them becomes a refusal. */
DfsMcpLine *dfs_mcp_line_parse (const char *text, gsize length);
void dfs_mcp_line_free (DfsMcpLine *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsMcpLine, dfs_mcp_line_free)

/* Returns: (transfer none): @offered if it is a handshake revision that we speak, or our newest */
const char *dfs_mcp_choose_revision (const char *offered);

/* Returns: (transfer full) (nullable): a copy that another thread may own */
json_object *dfs_mcp_copy (json_object *value);

/* Adds our name and version as the member @key. */
void dfs_mcp_add_identity (json_object *object, const char *key);

/* Each returns a new message. */
json_object *dfs_mcp_reply_take (const DfsMcpMessage *request, json_object *result);
json_object *dfs_mcp_error (json_object *id, DfsMcpErrorCode code, const char *message);
json_object *dfs_mcp_notification_take (const char *method, json_object *params);
