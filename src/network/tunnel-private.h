/* What tunnel.c, which keeps the books, shares with channel.c, which copies a connection's bytes.
 */
#pragma once

#include "base/config/files.h"
#include "network/frame.h"
#include "network/tunnel.h"

struct DfsChannel
{
  DfsTunnel *tunnel;
  guint32 id; /* odd if we opened it */
  guint port;
  gint64 turn; /* the monotonic time at which the rate limit admits it */

  /* Under the tunnel's lock. */
  DfsFd wake_fd;        /* an eventfd, while it is carried */
  GByteArray *received; /* and not yet taken for the socket */
  gsize window;         /* the most that it may buffer */
  gsize may_receive;
  gsize delivered; /* since the last credit */
  gsize may_send;
  gboolean waits_for_room;
  gboolean spoke_last; /* the last data went to the sandbox */
  gboolean sent_end;
  gboolean got_end;
  gboolean got_reset;
  gboolean refused;
  gboolean aborted; /* by us */
};

struct DfsTunnel
{
  const DfsTunnelHooks *hooks;
  gpointer data;
  gsize output_room;
  DfsTunnelParser parser; /* only for the thread that receives */

  GMutex lock; /* for all that follows */
  GCond changed;
  GError *failure;
  gint64 drain_end;     /* after a failure, the monotonic time at which all channels end */
  GHashTable *channels; /* by id */
  GHashTable *answers;  /* each port that we asked for, to the answer or 0 */
  GByteArray *output;
  gboolean urgent;
  guint32 next_id;
  guint slots;       /* how many more connections the sandbox may open */
  guint freed_slots; /* and has not been told of */
  gint64 next_turn;
  gsize extra_window; /* what the channels' windows have grown by */
};

/* The caller holds the lock. */
void dfs_tunnel_send (DfsTunnel *self, const DfsTunnelFrame *frame, gboolean urgent);
void dfs_channel_wake (DfsChannel *self);
/* The socket has taken @size more of the received bytes. */
void dfs_channel_note_delivered (DfsChannel *self, gsize size);
