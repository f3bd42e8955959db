/* Making a sandbox at Daytona. */
#pragma once

#include "provider/adapters/daytona/daytona.h"

DfsSandboxInfo *dfs_daytona_create (DfsProvider *provider, const DfsCreateRequest *request,
                                    GCancellable *cancellable, GError **error);
