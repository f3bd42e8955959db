/* One call of a tool, and the reading of its arguments. */
#pragma once

#include "base/json.h"
#include <gio/gio.h>

/* A member of a tool's arguments or of its result. Lists of them end with an empty one. */
typedef struct
{
  const char *name;
  const char *type; /* of JSON Schema */
  const char *description;
  gboolean required;
} DfsToolField;

typedef struct
{
  json_object *arguments; /* from dfs_tool_parse_arguments() */
  json_object *result;
  GCancellable *cancellable;
} DfsToolCall;

/* For a mistake of the model's. The message is complete, and gets no remedy added. */
gboolean dfs_tool_refuse (GError **error, const char *format, ...) G_GNUC_PRINTF (2, 3);

/**
 * dfs_tool_parse_arguments:
 * @given: (nullable): as the model wrote them
 *
 * Models often quote a number or a boolean, and fill an optional argument with null or "". Those
 * are understood. An unknown or missing argument is refused, and so is a value that could mean two
 * things. A "number" is a duration, and is left for the tool to parse.
 *
 * Returns: (transfer full): the arguments, each with the type of its field
 */
json_object *dfs_tool_parse_arguments (const DfsToolField *fields, json_object *given,
                                       GError **error);

/* Returns: (transfer full): a required string, which may be empty or hold NULs */
GBytes *dfs_tool_get_text (const DfsToolCall *call, const char *key);
/* Refuses a string that is empty or holds a NUL. An absent one is %NULL. */
gboolean dfs_tool_get_string (const DfsToolCall *call, const char *key, const char **out_text,
                              GError **error);
