/* Ports of this machine that a sandbox reaches through its tunnel. The rules of sandbox.h hold. */
#pragma once

#include "pool/network-options.h"
#include "pool/sandbox.h"

/* Makes the sandbox's @port lead to this machine's @local, from now on. */
gboolean dfs_sandbox_reverse (DfsSandbox *self, guint port, guint local, GCancellable *cancellable,
                              GError **error);
/* Ends the port's connections too. */
gboolean dfs_sandbox_unreverse (DfsSandbox *self, guint port, GCancellable *cancellable,
                                GError **error);

/* Call it after a change to the sandbox's hosts, gateways or reverses. Returns once the sandbox
 * listens on all their ports, and sends nothing if it has none. */
gboolean dfs_sandbox_update_network (DfsSandbox *self, GCancellable *cancellable, GError **error);
/* After a create: adds the reverses of @options, and updates the network if they ask for any. */
gboolean dfs_sandbox_connect (DfsSandbox *self, const DfsNetworkOptions *options,
                              GCancellable *cancellable, GError **error);
