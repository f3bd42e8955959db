/* The tools Execute and Job. Thread-safe. */
#pragma once

#include "cli/mcp/call.h"
#include "cli/workspace.h"

enum
{
  DFS_EXIT_UNKNOWN = -1,
};

typedef struct DfsCommandTools DfsCommandTools;

DfsCommandTools *dfs_command_tools_new (DfsWorkspace *workspace, guint timeout, guint max_chars,
                                        GHashTable *env);
void dfs_command_tools_free (DfsCommandTools *self);

/* They may fail with no error, if the result says why. */
gboolean dfs_command_tools_execute (DfsCommandTools *self, DfsToolCall *call, GError **error);
gboolean dfs_command_tools_job (DfsCommandTools *self, DfsToolCall *call, GError **error);
