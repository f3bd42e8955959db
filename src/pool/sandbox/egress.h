/* What a sandbox may reach through this machine: its allowed hosts and its gateways. One port in
 * the sandbox serves the proxy and all gateways. The rules of pool/sandbox.h hold here too. */
#pragma once

#include "pool/sandbox.h"

/* As last known, with no request. */
DfsNetwork dfs_sandbox_get_network (DfsSandbox *self);

/* Adds "network", "allowed_hosts" and "gateways" to @info. */
void dfs_egress_describe (DfsSandbox *sandbox, json_object *info);

/* Whether it has allowed hosts or gateways. */
gboolean dfs_egress_is_wanted (DfsSandbox *sandbox);
/* Serves one connection to that port, and blocks until it has ended. @fd is a stream socket, which
 * the caller closes. */
void dfs_egress_serve (DfsSandbox *sandbox, int fd, GCancellable *cancellable);
/* Adds the variables that lead a command to @port. @env owns its names and values. */
gboolean dfs_egress_add_variables (DfsSandbox *sandbox, guint port, GHashTable *env,
                                   GError **error);
