/* The paths that git on the host may take for repositories. Nothing is forgotten, since a sandbox
 * could show a folder as a repository until git has settled on it, and then change it. */
#pragma once

#include <glib.h>

typedef struct DfsGitDirs DfsGitDirs;

DfsGitDirs *dfs_git_dirs_new (void);
void dfs_git_dirs_free (DfsGitDirs *self);

void dfs_git_dirs_add (DfsGitDirs *self, const char *path);
gboolean dfs_git_dirs_contains (DfsGitDirs *self, const char *path);

/* Adds a path that git has been led to. A symlink on the way there would take git to a folder that
 * is not in the set.
 * @certain: how many of its bytes git is sure to have read; it may have cut it anywhere after */
void dfs_git_dirs_add_visited (DfsGitDirs *self, const char *path, gsize certain);
gboolean dfs_git_dirs_is_on_the_way (DfsGitDirs *self, const char *path);
