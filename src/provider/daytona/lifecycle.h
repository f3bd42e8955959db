/* Changes to Daytona's sandboxes. Each is accepted first and done later, one at a time. */
#pragma once

#include "provider/daytona/daytona.h"

DfsSandboxInfo *dfs_daytona_create (DfsProvider *provider, const DfsCreateRequest *request,
                                    GCancellable *cancellable, GError **error);
gboolean dfs_daytona_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable,
                              GError **error);
gboolean dfs_daytona_pause (DfsProvider *provider, const char *id, GCancellable *cancellable,
                            GError **error);
gboolean dfs_daytona_resume (DfsProvider *provider, const char *id, GCancellable *cancellable,
                             GError **error);
gboolean dfs_daytona_set_ttl (DfsProvider *provider, const char *id, guint ttl,
                              GCancellable *cancellable, GError **error);
char *dfs_daytona_take_snapshot (DfsHosted *self, const char *id, const char *label,
                                 GCancellable *cancellable, GError **error);
