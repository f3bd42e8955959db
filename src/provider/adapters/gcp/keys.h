/* The pool's configuration keys, and the resource names that they give. */
#pragma once

#include "provider/adapters/gcp/gcp.h"

/* Fills in the names, the URL and the prefix. Fails for a bad value, not for a missing one. */
gboolean dfs_gcp_read_keys (DfsGcp *self, GError **error);
/* Adds a requirement for each key that must be set. */
void dfs_gcp_check_keys (DfsGcp *self, GPtrArray *requirements);

/* Fails with %DFS_ERROR_CONFIG, naming each required key that is missing. */
gboolean dfs_gcp_require_keys (DfsGcp *self, GError **error);
/* Likewise, for project and location only. */
gboolean dfs_gcp_require_location (DfsGcp *self, GError **error);

/* Returns: (transfer full) (nullable): the full name for a template's ID or full name */
char *dfs_gcp_resolve_template (DfsGcp *self, const char *template);
