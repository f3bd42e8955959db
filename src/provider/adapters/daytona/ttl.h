/* When Daytona's sandboxes are deleted. */
#pragma once

#include "provider/adapters/daytona/daytona.h"

/* Adds a TTL to the @body of a create, which has its labels already. */
void dfs_daytona_describe_ttl (json_object *body, guint ttl);
/* Whether Daytona itself will delete @sandbox. Its last public version knows no TTL, and ignores
 * one in a create. */
gboolean dfs_daytona_has_deadline (json_object *sandbox);

gboolean dfs_daytona_set_ttl (DfsProvider *provider, const char *id, guint ttl,
                              GCancellable *cancellable, GError **error);
