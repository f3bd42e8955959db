/* The two ways in which an invocation reaches its sandbox. Each returns the exit code. */
#pragma once

#include "cli/invocation.h"
#include "cli/workspace.h"

/* @directory: in a mounted sandbox */
int dfs_launch_through_mount (DfsInvocation *invocation, const char *directory);
int dfs_launch_directly (DfsInvocation *invocation, const DfsWorkspaceOptions *options);
