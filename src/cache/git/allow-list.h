/* What a repository from a sandbox may tell git and Mercurial on the host. */
#pragma once

#include "cache/git/names.h"
#include "cache/git/settings.h"

enum
{
  DFS_GIT_MAX_JUDGED_BYTES = 256 * 1024, /* a larger file is refused unread */
};

/* Where a file is. */
typedef struct
{
  const char *folder;    /* its folder, such as "./a/.git", where "." is files/ */
  const char *host_path; /* nullable: the absolute path of files/ on this machine */
} DfsGitPlace;

/* Returns: (transfer full) (nullable): where @target leads, in the form of the place's folder,
 *   unless that may be outside files/ */
char *dfs_git_resolve (const DfsGitPlace *place, const char *target);

/* For the @text of a .git file or a commondir. Returns %FALSE if it may lead outside files/.
 * @out_path: (transfer full): where it leads, or %NULL if git takes it for no pointer */
gboolean dfs_git_follow_pointer (const DfsGitPlace *place, DfsGitName kind, const char *text,
                                 gsize size, char **out_path);

/* Whether it runs no program, contacts no server by itself, and leads to none of the host's files.
 */
gboolean dfs_git_allows (const DfsGitPlace *place, const DfsSetting *setting);
gboolean dfs_hg_allows (const DfsGitPlace *place, const DfsSetting *setting);

/* Whether it brings in another file, which could hold anything. */
gboolean dfs_setting_is_include (const DfsSetting *setting);
