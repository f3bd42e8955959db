/* Reading and listing Daytona's sandboxes. Its list lags behind, so each change that we make or
 * see leaves a note, and the list is checked against the notes. */
#pragma once

#include "provider/daytona/daytona.h"

/* The exact end of a TTL, which Daytona counts in whole minutes. */
#define DFS_DAYTONA_TAG_EXPIRES "dly.expires"

DfsState dfs_daytona_get_state (json_object *sandbox);
/* Whether no change is under way. */
gboolean dfs_daytona_is_at_rest (json_object *sandbox);

/* Fails unless @sandbox is one of this installation's. */
DfsSandboxInfo *dfs_daytona_parse (DfsHosted *self, json_object *sandbox, GError **error);

void dfs_daytona_note (DfsHosted *self, const char *id, DfsState state, gint64 expires);

GPtrArray *dfs_daytona_list (DfsProvider *provider, GCancellable *cancellable, GError **error);
DfsSandboxInfo *dfs_daytona_get (DfsProvider *provider, const char *id, GCancellable *cancellable,
                                 GError **error);
