/* A detached process that deletes a sandbox, or pulls its work, if we are killed before we have.
 * Some MCP clients send SIGKILL half a second after their first signal. */
#pragma once

#include "base/config/files.h"

/* Returns the link to that process, or -1 if it could not start. */
DfsFd dfs_deleter_start (const char *pool, const char *name);
/* Likewise, for any of our commands. @command: its name and arguments */
DfsFd dfs_deleter_start_command (const char *const *command);
/* Tells it that nothing is left to do, and waits for it to end. */
void dfs_deleter_dismiss (DfsFd *link);
