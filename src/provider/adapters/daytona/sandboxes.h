/* Reading and listing Daytona's sandboxes. */
#pragma once

#include "provider/adapters/daytona/daytona.h"

/* The exact end of a TTL, which Daytona counts in whole minutes. */
#define DFS_DAYTONA_TAG_EXPIRES "dly.expires"
/* Present if Daytona took no deadline, so that the tag above is all there is. */
#define DFS_DAYTONA_TAG_NO_DEADLINE "dly.nodeadline"

json_object *dfs_daytona_get_tags (json_object *sandbox);
DfsState dfs_daytona_get_state (json_object *sandbox);
/* Whether no change is under way. */
gboolean dfs_daytona_is_at_rest (json_object *sandbox);

/* Whether this installation made it. */
gboolean dfs_daytona_is_own (DfsHosted *self, json_object *sandbox);
/* One that is not ours has an empty name. */
DfsSandboxInfo *dfs_daytona_parse (DfsHosted *self, json_object *sandbox, GError **error);

GPtrArray *dfs_daytona_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_daytona_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                 GError **error);
DfsSandboxInfo *dfs_daytona_find_foreign (DfsProvider *provider, const char *given,
                                          GCancellable *cancellable, GError **error);
GPtrArray *dfs_daytona_list_foreign (DfsProvider *provider, GCancellable *cancellable,
                                     GError **error);
