/* Runs a command through :execute, which proxies one HTTP request to a server in the sandbox. */
#pragma once

#include "provider/provider.h"

/* DfsAdapter.exec */
GBytes *dfs_gcp_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                      GCancellable *cancellable, GError **error);
