/* Changes to Daytona's sandboxes. Each is accepted first and done later, one at a time. */
#pragma once

#include "provider/adapters/daytona/daytona.h"

#define DFS_DAYTONA_CHANGE_TIME DFS_SECONDS (180)
/* Building an image, saving a snapshot or fetching a sandbox from the archive. */
#define DFS_DAYTONA_BUILD_TIME DFS_SECONDS (900)

/* Asks for a change of sandbox @id. @body is nullable. */
gboolean dfs_daytona_post (DfsHosted *self, const char *id, const char *tail, json_object *body,
                           GCancellable *cancellable, GError **error);
/* Whether @error is Daytona's answer to a change during another one, or from the wrong state. */
gboolean dfs_daytona_is_about_state (const GError *error);
/* Returns: (transfer full): the sandbox, once no change is under way and, unless @wanted is %NULL,
 *   it is in that state. Fails if it has failed or gone. */
json_object *dfs_daytona_await (DfsHosted *self, const char *id, const DfsState *wanted,
                                GCancellable *cancellable, GError **error);

gboolean dfs_daytona_is_vm (json_object *sandbox);

gboolean dfs_daytona_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                              GError **error);
gboolean dfs_daytona_pause (DfsProvider *provider, const char *id, GCancellable *cancellable,
                            GError **error);
gboolean dfs_daytona_resume (DfsProvider *provider, const char *id, GCancellable *cancellable,
                             GError **error);
