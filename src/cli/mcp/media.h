/* What ReadFile does with a file that is not text. */
#pragma once

#include "cli/mcp/call.h"

gboolean dfs_media_is_text (GBytes *file);
/* Puts an image in the result, and refuses anything else. */
gboolean dfs_media_show (DfsToolCall *call, const char *path, GBytes *file, GError **error);
