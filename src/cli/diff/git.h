/* Runs this machine's git. */
#pragma once

#include "base/error.h"

typedef struct
{
  const char *folder;
  const char *clean_home; /* nullable: an empty folder, to run with none of the user's settings */
  GBytes *input;          /* nullable */
} DfsGitCall;

/* Exit code 1, by which git says "none", is a success. Without git it fails with
 * %DFS_ERROR_UNSUPPORTED. Returns: (transfer full): the output */
GBytes *dfs_git_run (const DfsGitCall *call, const char *const *argv, GCancellable *cancellable,
                     GError **error);
#define DFS_GIT_ARGV(...) ((const char *const[]){ "git", __VA_ARGS__, NULL })
