/* The host's end of one session with a sandbox's relay: many connections, the channels, in one byte
 * stream each way. It sends nothing itself; link.h moves the bytes. It trusts nothing that it
 * receives. Thread-safe. */
#pragma once

#include "base/wait.h"

enum
{
  DFS_TUNNEL_MAX_INCOMING = 256, /* open connections that the sandbox has made */
  DFS_TUNNEL_INCOMING_PER_SECOND = 200,
  DFS_TUNNEL_DRAIN_SECONDS = 10,    /* after a break, to deliver what had arrived whole */
  DFS_TUNNEL_BULK_BYTES = 16 << 10, /* so much at once is a transfer, and not a stream of events */
};

typedef struct DfsTunnel DfsTunnel;
typedef struct DfsChannel DfsChannel;

/* These are called with no lock held, and must not block. */
typedef struct
{
  /* The sandbox has made a connection to its @port. Takes @channel. */
  void (*accept) (gpointer data, DfsChannel *channel, guint port);
  /* Its @port has refused another user. */
  void (*refused) (gpointer data, guint port);
  /* The tunnel has broken. */
  void (*broken) (gpointer data);
} DfsTunnelHooks;

/* @output_room: channels stop reading while so many bytes wait to be sent */
DfsTunnel *dfs_tunnel_new (gsize output_room, const DfsTunnelHooks *hooks, gpointer data);
DfsTunnel *dfs_tunnel_ref (DfsTunnel *self);
void dfs_tunnel_unref (DfsTunnel *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTunnel, dfs_tunnel_unref)

/* Ends all channels and waits, for good. Only the first @reason is kept. */
void dfs_tunnel_break (DfsTunnel *self, const GError *reason);
/* Fails with that reason. */
gboolean dfs_tunnel_check (DfsTunnel *self, GError **error);
/* Whether it has a channel, or something to send. */
gboolean dfs_tunnel_is_busy (DfsTunnel *self);

/* Listening in the sandbox. Only one thread at a time may use these. A @port of 0 is a free one. */

void dfs_tunnel_listen (DfsTunnel *self, guint port);
/* Also ends the connections that the sandbox has made to it. */
void dfs_tunnel_unlisten (DfsTunnel *self, guint port);
/* Waits for the answer to either. Returns the port, or 0 with %DFS_ERRNO if the sandbox cannot use
 * it. */
guint dfs_tunnel_wait_answer (DfsTunnel *self, guint port, gint64 timeout,
                              GCancellable *cancellable, GError **error);

/* Channels. */

/* Connects to @port in the sandbox, without waiting. dfs_channel_carry() tells the outcome. */
DfsChannel *dfs_tunnel_connect (DfsTunnel *self, guint port);
/* Waits until the limit on the rate of new connections admits one that the sandbox has made. */
gboolean dfs_channel_wait_turn (DfsChannel *self, GCancellable *cancellable);
/**
 * dfs_channel_carry:
 * @fd: a connected stream socket
 *
 * Copies in both directions until both have ended.
 *
 * Returns: %FALSE if the caller should reset @fd. @error is set only if that is worth a report,
 *   and not, for example, if either end has reset the connection.
 */
gboolean dfs_channel_carry (DfsChannel *self, int fd, GCancellable *cancellable, GError **error);
/* Resets the connection unless it has ended. */
void dfs_channel_free (DfsChannel *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsChannel, dfs_channel_free)

/* For the link. One thread may receive while another takes the output. */

/* A violation of the protocol breaks the tunnel. */
gboolean dfs_tunnel_receive (DfsTunnel *self, const void *bytes, gsize size, GError **error);
/* Waits until there is output or, with @only_urgent, output that someone is waiting for: anything
 * but more of a stream of events. Returns %FALSE after the monotonic @deadline, or if cancelled. */
gboolean dfs_tunnel_wait_output (DfsTunnel *self, gboolean only_urgent, gint64 deadline,
                                 GCancellable *cancellable);
/* Never waits. Returns: (transfer full): up to @most bytes */
GBytes *dfs_tunnel_take_output (DfsTunnel *self, gsize most);
