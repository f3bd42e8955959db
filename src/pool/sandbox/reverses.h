/* The reverses in a sandbox's record. None of this sends a request. */
#pragma once

#include "pool/sandbox.h"

/* Returns: (transfer full): an array of {port, local} */
json_object *dfs_reverses_load (DfsSandbox *sandbox);
/* Returns the port of this machine that @port leads to, or 0. */
guint dfs_reverses_find (DfsSandbox *sandbox, guint port);
/* A @local of 0 removes it. Fails with %DFS_ERROR_EXISTS if @port leads somewhere else. */
gboolean dfs_reverses_store (DfsSandbox *sandbox, guint port, guint local, GError **error);

typedef struct
{
  guint port;
  guint local;
} DfsReverse;

/* @list: (nullable): each entry has PORT or PORT:LOCAL, or several between commas
 * Returns: (transfer full) (element-type DfsReverse) */
GArray *dfs_reverses_parse (char *const *list, GError **error);
