/* Makes a sandbox's container. */
#pragma once

#include "provider/provider.h"

/* As in #DfsAdapter. A snapshot's id is the name of its image. */
DfsSandboxInfo *dfs_docker_create (DfsProvider *provider, const DfsCreateRequest *request,
                                   GCancellable *cancellable, GError **error);
