/* The set-up of each MCP client that `mcp --print-config` knows. It starts our server, and switches
 * off the client's own tools, which would run commands and read files on the host. */
#pragma once

#include "cli/mcp/server-command.h"

#define DFS_MCP_CLIENTS "claude, gemini, codex, adk or adk-python"

typedef struct DfsMcpClient DfsMcpClient;

/* Returns: (transfer none) (nullable) */
const DfsMcpClient *dfs_mcp_client_find (const char *name);
/* Returns: (transfer full): text that ends with a newline */
char *dfs_mcp_client_format (const DfsMcpClient *self, const DfsServerCommand *server,
                             GError **error);
/* One sentence on what to do with that text. */
const char *dfs_mcp_client_get_usage (const DfsMcpClient *self);
