/* git's remote helper for differently::POOL/NAME[:PATH]. It is this program under another name. */
#pragma once

#define DFS_GIT_REMOTE_PROGRAM "git-remote-differently"

/* Returns the exit code. */
int dfs_git_remote_main (char **argv);
