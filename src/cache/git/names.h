/* The file names that git and Mercurial act on. */
#pragma once

#include <glib.h>

typedef enum
{
  DFS_NAME_ORDINARY,
  DFS_NAME_HEAD,  /* git opens this first in any folder that it takes for a repository */
  DFS_NAME_STORE, /* objects or refs */
  DFS_NAME_HOOK,
  DFS_NAME_GIT_CONFIG,
  DFS_NAME_DOT_GIT,
  DFS_NAME_COMMONDIR,
  DFS_NAME_DOT_HG,
  DFS_NAME_HG_CONFIG,
  DFS_NAME_HG_SHAREDPATH,
} DfsGitName;

DfsGitName dfs_git_classify (const char *name);
