/* An adapter's open and explain, through the engine's exec. */
#pragma once

#include "provider/provider.h"

DfsPipes *dfs_docker_open (DfsProvider *provider, const char *id, const char *script,
                           GCancellable *cancellable, GError **error);
DfsPipes *dfs_docker_open_terminal (DfsProvider *provider, const char *id, const char *script,
                                    GCancellable *cancellable, GError **error);
void dfs_docker_explain (DfsProvider *provider, const char *id, const char *stderr_text,
                         GCancellable *cancellable, GError **error);
