/* One of the two trees of a diff: a sandbox's files, or a folder on this machine. */
#pragma once

#include <sys/stat.h>

#include "cli/diff/folder.h"
#include "cli/diff/path.h"
#include "pool/sandbox.h"

/* A file or a symlink. As in git, a folder is only the way to those. */
typedef struct
{
  mode_t mode;     /* 0100644, 0100755 or 0120000 */
  char *sum;       /* of a file */
  GBytes *content; /* a link's target, or a file's bytes once they are fetched */
} DfsDiffEntry;

typedef struct
{
  const char *label;    /* what the user called it */
  DfsSandbox *sandbox;  /* nullable */
  DfsDiffFolder folder; /* if there is no sandbox */
  GHashTable *entries; /* each relative path, which has no "." or ".." in it, to its DfsDiffEntry */
} DfsDiffSide;

/* Runs the shell code @body after @script, with the side's root in $dfs_root.
 * Returns: (transfer full): its output */
GBytes *dfs_diff_side_run (DfsDiffSide *self, const char *script, const char *body,
                           GCancellable *cancellable, GError **error);

/* Sets its entries. @excludes: globs for a name, or with a '/' for a path
 * @needless: (nullable): folders to skip, as far as one request has room to name them */
gboolean dfs_diff_side_describe (DfsDiffSide *self, char **excludes, GPtrArray *needless,
                                 GCancellable *cancellable, GError **error);
/* Sets the content of each file among @paths. */
gboolean dfs_diff_side_fetch (DfsDiffSide *self, GPtrArray *paths, GCancellable *cancellable,
                              GError **error);
