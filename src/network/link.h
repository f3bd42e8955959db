/* Moves a tunnel's bytes to and from the sandbox's relay, on two threads: over a stream where the
 * transport has them, and otherwise in requests. A failure breaks the tunnel. Only one thread at a
 * time may use a link. */
#pragma once

#include "job/relay/relay.h"
#include "network/tunnel.h"

typedef struct DfsLink DfsLink;

/* Makes the tunnel too. Sends nothing. The strings of @session must outlast the link. */
DfsLink *dfs_link_new (const DfsRelaySession *session, const DfsTunnelHooks *hooks, gpointer data);
/* Breaks the tunnel. */
void dfs_link_free (DfsLink *self);

/* Returns: (transfer none) */
DfsTunnel *dfs_link_get_tunnel (DfsLink *self);

/* Returns once the relay has answered. */
gboolean dfs_link_start (DfsLink *self, GCancellable *cancellable, GError **error);
gboolean dfs_link_is_started (DfsLink *self);
/* The rest is only for a polled link. */

/* Ends its requests until the next start. No byte is lost. */
void dfs_link_suspend (DfsLink *self);
/* Whether the relay has yet to confirm some of the tunnel's output. */
gboolean dfs_link_is_sending (DfsLink *self);
/* Tells the relay to give this session no more connections, if it has polled lately. */
void dfs_link_leave (DfsLink *self, GCancellable *cancellable);
