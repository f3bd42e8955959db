/* Serves the agent tools on stdin and stdout. */
#pragma once

#include "cli/mcp/tools.h"

/* Returns when stdin has ended, stdout is closed or @stop is cancelled, and no call runs any more.
 * @instructions: what the model should know of its sandbox */
void dfs_mcp_serve (DfsTools *tools, const char *instructions, GCancellable *stop);
