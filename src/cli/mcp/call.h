/* One call of a tool, and the reading of its arguments. */
#pragma once

#include "base/json.h"
#include <gio/gio.h>

typedef struct
{
  json_object *arguments;
  json_object *result;
  GCancellable *cancellable;
} DfsToolCall;

/* For a mistake of the model's. The message is complete, and gets no remedy added. */
gboolean dfs_tool_refuse (GError **error, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Returns: (transfer full): the argument, which is empty if it is absent */
GBytes *dfs_tool_get_text (const DfsToolCall *call, const char *key, GError **error);
const char *dfs_tool_get_required (const DfsToolCall *call, const char *key, GError **error);
/* An absent one is 0 or %FALSE. */
gboolean dfs_tool_get_integer (const DfsToolCall *call, const char *key, gint64 *out_number,
                               GError **error);
gboolean dfs_tool_get_flag (const DfsToolCall *call, const char *key, gboolean *out_flag,
                            GError **error);
