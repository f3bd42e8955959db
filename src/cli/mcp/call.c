#include "cli/mcp/call.h"

#include <errno.h>

#include "base/error.h"

gboolean
dfs_tool_refuse (GError **error, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_propagate_error (error, g_error_new_valist (DFS_ERRNO, EINVAL, format, args));
  va_end (args);
  return FALSE;
}

GBytes *
dfs_tool_get_text (const DfsToolCall *call, const char *key, GError **error)
{
  json_object *value = json_object_object_get (call->arguments, key);
  if (value == NULL)
    return g_bytes_new_static ("", 0);
  if (json_object_is_type (value, json_type_string))
    return g_bytes_new (json_object_get_string (value), json_object_get_string_len (value));
  dfs_tool_refuse (error, "`%s` must be a string.", key);
  return NULL;
}

const char *
dfs_tool_get_required (const DfsToolCall *call, const char *key, GError **error)
{
  json_object *value = dfs_json_get (call->arguments, key, json_type_string);
  if (json_object_get_string_len (value) == 0)
    dfs_tool_refuse (error, "`%s` is required, and must be a string that is not empty.", key);
  else if (strlen (json_object_get_string (value)) != (gsize) json_object_get_string_len (value))
    dfs_tool_refuse (error, "`%s` must not contain a NUL character.", key);
  else
    return json_object_get_string (value);
  return NULL;
}

gboolean
dfs_tool_get_integer (const DfsToolCall *call, const char *key, gint64 *out_number, GError **error)
{
  json_object *value = json_object_object_get (call->arguments, key);
  *out_number = json_object_get_int64 (value);
  return value == NULL || json_object_is_type (value, json_type_int)
         || dfs_tool_refuse (error, "`%s` must be an integer.", key);
}

gboolean
dfs_tool_get_flag (const DfsToolCall *call, const char *key, gboolean *out_flag, GError **error)
{
  json_object *value = json_object_object_get (call->arguments, key);
  *out_flag = json_object_get_boolean (value);
  return value == NULL || json_object_is_type (value, json_type_boolean)
         || dfs_tool_refuse (error, "`%s` must be true or false.", key);
}
