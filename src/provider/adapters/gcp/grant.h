/* Trades credentials of any kind for an access token. */
#pragma once

#include "provider/adapters/gcp/credentials.h"
#include "provider/lib/http/http.h"

typedef struct
{
  char *value;
  char *quota_project; /* nullable */
  gint64 lifetime;     /* seconds from when it was granted */
} DfsGcpToken;

DfsGcpToken *dfs_gcp_token_ref (DfsGcpToken *self);
void dfs_gcp_token_unref (DfsGcpToken *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsGcpToken, dfs_gcp_token_unref)

/* Makes one attempt. A refusal is %DFS_ERROR_DENIED, and a transient failure %DFS_ERROR_NOT_RUN. */
DfsGcpToken *dfs_gcp_grant (const DfsGcpCredentials *credentials, DfsHttp *http,
                            GCancellable *cancellable, GError **error);
