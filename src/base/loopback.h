/* TCP on this machine's 127.0.0.1. */
#pragma once

#include <gio/gio.h>

typedef GSocket DfsListeningSocket;

/* Returns: (transfer full): a socket that listens on @port, or on a free one if that is 0 */
DfsListeningSocket *dfs_loopback_listen (guint port, GError **error);
/* Frees @self, and its port at once. */
void dfs_loopback_stop_listening (DfsListeningSocket *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsListeningSocket, dfs_loopback_stop_listening)

/* Returns: (transfer full): a connection to @port, tuned as below */
GSocket *dfs_loopback_connect (guint port, GCancellable *cancellable, GError **error);
/* Sends small writes at once, and notices within two minutes that a peer which has closed its side
 * has gone for good. */
void dfs_loopback_tune (GSocket *connection);

guint dfs_loopback_get_port (GSocket *socket);

/* Whether a process of our own user holds the other end of a connection. */
gboolean dfs_loopback_peer_is_ours (GSocket *connection);
/* Closes with a TCP reset, so that the peer does not take truncated data for complete. */
void dfs_loopback_reset (GSocket *connection);
