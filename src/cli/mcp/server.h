/* Serves the agent tools on stdin and stdout. */
#pragma once

#include "cli/mcp/tools.h"

typedef struct DfsMcpServer DfsMcpServer;

/* Borrows its arguments. @instructions: what the model should know of its sandbox */
DfsMcpServer *dfs_mcp_server_new (DfsTools *tools, const char *instructions, GCancellable *stop);
/* Serves until stdin ends, stdout is closed or @stop is cancelled, and then cancels every call. */
void dfs_mcp_server_run (DfsMcpServer *self);
/* Waits for the calls to end. */
void dfs_mcp_server_free (DfsMcpServer *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsMcpServer, dfs_mcp_server_free)
