/* Reads an archive that a sandbox has sent, and trusts nothing in it. */
#pragma once

#include "cli/transfer/entry.h"

typedef struct DfsTreeReader DfsTreeReader;

/* Returns: (transfer full): the next bytes, which are none only at the end; or %NULL */
typedef GBytes *(*DfsReadFunc) (gpointer data, GError **error);
/* Content that it does not read from @reader is skipped. A path may come twice, but never leads
 * through a symlink that came earlier. */
typedef gboolean (*DfsEntryFunc) (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer data,
                                  GError **error);
/* @bytes: (nullable): %NULL for a hole */
typedef gboolean (*DfsContentFunc) (gpointer data, const void *bytes, gsize size, GError **error);

/* Calls @func for each entry. Fails with %DFS_ERROR_PROTOCOL if the archive is cut or damaged, and
 * with %DFS_ERROR_UNTRUSTED, by name, for a device or a path that leads out of the tree. */
gboolean dfs_tree_read (DfsReadFunc read, gpointer read_data, DfsEntryFunc func, gpointer data,
                        GError **error);

/* These read the present file. Only one may be called, once. */
gboolean dfs_tree_reader_copy (DfsTreeReader *self, DfsContentFunc func, gpointer data,
                               GError **error);
/* Returns: (transfer full): all of it, with a NUL after its end, unless it exceeds @max_size */
GBytes *dfs_tree_reader_load (DfsTreeReader *self, gsize max_size, GError **error);
