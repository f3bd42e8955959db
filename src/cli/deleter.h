/* A detached process that deletes a sandbox if we are killed while we delete it. Some MCP clients
 * send SIGKILL half a second after their first signal. */
#pragma once

#include "base/config/files.h"

/* Returns the link to that process, or -1 if it could not start. */
DfsFd dfs_deleter_start (const char *pool, const char *name);
/* Tells it that nothing is left to do, and waits for it to end. */
void dfs_deleter_dismiss (DfsFd *link);
