/* The CONNECT method: bytes in both directions, never looked at. */
#pragma once

#include "network/proxy/upstream.h"

/* Returns: (transfer none): a handle that is connected to @target, whose name the caller has
 *   checked against @rules */
CURL *dfs_connect_open (DfsUpstream *upstream, char *const *rules, const DfsEndpoint *target,
                        GError **error);
/* Returns when both directions have ended, or one has failed. */
void dfs_connect_carry (DfsClient *client, CURL *server);
