/* Where a side that is a folder on this machine lies: in a work tree, or on a mount. git is asked
 * only about a folder that is on no mount, and only for its settings. */
#pragma once

#include "base/error.h"

typedef struct
{
  char *path;       /* absolute, with no symlinks */
  char *mountpoint; /* nullable */
  char *prefix;     /* the way to it from the top of its work tree: "", or with a final '/' */
} DfsDiffFolder;

gboolean dfs_diff_folder_init (DfsDiffFolder *self, const char *path, GError **error);
void dfs_diff_folder_clear (DfsDiffFolder *self);

/* Returns: (transfer full): what `git apply`, run in the folder, wants before each path */
char *dfs_diff_folder_get_patch_prefix (const DfsDiffFolder *self, GCancellable *cancellable);
/* Returns: (transfer full) (nullable): the file with the user's rules for all repositories */
char *dfs_diff_folder_get_excludes_file (const DfsDiffFolder *self, GCancellable *cancellable);
/* For a folder on a mount: whether its sandbox has the guard for git lifted. */
gboolean dfs_diff_folder_trusts_git (const DfsDiffFolder *self);
