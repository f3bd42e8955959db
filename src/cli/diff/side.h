/* One of the two trees of a diff: a sandbox's files, or a folder on this machine. */
#pragma once

#include <sys/stat.h>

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
  const char *label;   /* what the user called it, which for a folder is its path */
  DfsSandbox *sandbox; /* nullable */
  GHashTable *entries; /* each relative path, which has no "." or ".." in it, to its DfsDiffEntry */
} DfsDiffSide;

/* Sets its entries. @excludes: globs for a name, or with a '/' for a path */
gboolean dfs_diff_side_describe (DfsDiffSide *self, char **excludes, GCancellable *cancellable,
                                 GError **error);
/* Sets the content of each file among @paths. */
gboolean dfs_diff_side_fetch (DfsDiffSide *self, GPtrArray *paths, GCancellable *cancellable,
                              GError **error);
