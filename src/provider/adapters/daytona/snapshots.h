/* Taking Daytona's snapshots, and getting them ready for use. */
#pragma once

#include "provider/adapters/daytona/daytona.h"

char *dfs_daytona_take_snapshot (DfsHosted *self, const char *id, const char *label,
                                 GCancellable *cancellable, GError **error);

/* Daytona deactivates a snapshot that has not been used for two weeks. If that has happened to the
 * one with the id or name @key, this sets @out_was_inactive and returns once it is active again. */
gboolean dfs_daytona_activate_snapshot (DfsHosted *self, const char *key,
                                        gboolean *out_was_inactive, GCancellable *cancellable,
                                        GError **error);
