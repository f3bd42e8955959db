/* Runs the command of `exec`, `shell` or `run`. Each function returns the exit code. */
#pragma once

#include "cli/invocation.h"
#include "cli/workspace.h"

typedef gboolean (*DfsParseFunc) (DfsInvocation *self, const DfsCommand *command, char **args,
                                  const GOptionEntry *entries);

/* Parses @args with @parse, plus -C and --sandbox, which choose the sandbox. */
int dfs_launch_in_existing (const DfsCommand *command, char **args, DfsParseFunc parse);
int dfs_launch_in_workspace (DfsInvocation *invocation, const DfsWorkspaceOptions *options);
