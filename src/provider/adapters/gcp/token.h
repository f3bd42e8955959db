/* Keeps one access token for all threads, and renews it early when it is asked for. */
#pragma once

#include "provider/adapters/gcp/grant.h"

typedef struct DfsGcpTokens DfsGcpTokens;

/* Both arguments must outlive the result. */
DfsGcpTokens *dfs_gcp_tokens_new (const DfsGcpCredentials *credentials, DfsHttp *http);
void dfs_gcp_tokens_free (DfsGcpTokens *self);

/* Returns: (transfer full): a token; callers that find none share one attempt to get it */
DfsGcpToken *dfs_gcp_tokens_get (DfsGcpTokens *self, GCancellable *cancellable, GError **error);

/* Forgets @token, which Google refused, unless it has been replaced already. */
void dfs_gcp_tokens_reject (DfsGcpTokens *self, const DfsGcpToken *token);
