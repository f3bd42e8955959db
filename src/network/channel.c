/* Copies one connection between its socket and the tunnel, on the caller's thread. */
#include "network/tunnel-private.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/error.h"

enum
{
  READ_BYTES = 128 << 10,
  LEAST_READ_BYTES = 4 << 10,
  DRAIN_LOOK_MILLISECONDS = 1000,
};

typedef struct
{
  DfsChannel *channel;
  int fd;
  GCancellable *cancellable;
  guint8 *buffer;
  GByteArray *writing;
  gsize written;
  gboolean shut;    /* the socket has had the end of the sandbox's data */
  gboolean deaf;    /* its peer has closed, although what that wrote may still be unread */
  gboolean hung_up; /* poll() reports that at once, from now on */
  gboolean failed;
} Pump;

typedef enum
{
  GO_ON,
  ENDED,
  RESET,
} Outcome;

gboolean
dfs_channel_wait_turn (DfsChannel *self, GCancellable *cancellable)
{
  gint64 wait = self->turn - dfs_monotonic_time ();
  return wait <= 0 || dfs_sleep (wait, cancellable, NULL);
}

/* The next three functions run under the tunnel's lock. */

static void
take_received (Pump *pump)
{
  DfsChannel *channel = pump->channel;
  if (pump->written < pump->writing->len && !pump->deaf)
    return;
  GByteArray *empty = g_byte_array_set_size (pump->writing, 0);
  pump->writing = channel->received;
  channel->received = empty;
  pump->written = pump->deaf ? pump->writing->len : 0;
  if (pump->writing->len == 0 && channel->got_end && !pump->shut)
    {
      shutdown (pump->fd, SHUT_WR);
      pump->shut = TRUE;
    }
}

/* What the sandbox sent before its reset is still delivered. */
static Outcome
get_outcome (const Pump *pump)
{
  const DfsChannel *channel = pump->channel;
  gboolean delivered = pump->written == pump->writing->len;
  if (channel->sent_end && (pump->shut || pump->deaf || pump->hung_up))
    return ENDED;
  if (channel->got_reset && delivered)
    return channel->got_end ? ENDED : RESET;
  if (pump->failed || channel->aborted || g_cancellable_is_cancelled (pump->cancellable))
    return RESET;
  const DfsTunnel *tunnel = channel->tunnel;
  if (tunnel->failure == NULL)
    return GO_ON;
  return channel->got_end && !delivered && dfs_monotonic_time () < tunnel->drain_end ? GO_ON
                                                                                     : RESET;
}

static gsize
get_read_size (const Pump *pump)
{
  DfsChannel *channel = pump->channel;
  const DfsTunnel *tunnel = channel->tunnel;
  if (channel->sent_end || channel->got_reset)
    return 0;
  channel->waits_for_room = tunnel->output->len >= tunnel->output_room;
  if (channel->waits_for_room)
    return 0;
  gsize room = CLAMP (tunnel->output_room - tunnel->output->len, LEAST_READ_BYTES, READ_BYTES);
  return MIN (room, channel->may_send);
}

static void
write_some (Pump *pump)
{
  gssize count = send (pump->fd, pump->writing->data + pump->written,
                       pump->writing->len - pump->written, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0)
    {
      pump->deaf = errno == EPIPE;
      pump->failed |= errno != EPIPE && errno != EAGAIN && errno != EINTR;
      return;
    }
  pump->written += count;
  DFS_LOCK (&pump->channel->tunnel->lock);
  dfs_channel_note_delivered (pump->channel, count);
}

static void
read_some (Pump *pump, gsize size)
{
  DfsChannel *channel = pump->channel;
  gssize count = recv (pump->fd, pump->buffer, size, MSG_DONTWAIT);
  if (count < 0)
    {
      pump->failed |= errno != EAGAIN && errno != EINTR;
      return;
    }
  DFS_LOCK (&channel->tunnel->lock);
  DfsTunnelFrame frame = { count > 0 ? DFS_TUNNEL_DATA : DFS_TUNNEL_END, channel->id, count,
                           pump->buffer };
  dfs_tunnel_send (channel->tunnel, &frame, count == 0 || !channel->spoke_last);
  channel->may_send -= count;
  channel->sent_end = count == 0;
  channel->spoke_last = TRUE;
}

static void
move_bytes (Pump *pump, gsize read_size, int timeout)
{
  gboolean writes = pump->written < pump->writing->len;
  gushort events = (read_size > 0 ? G_IO_IN : 0) | (writes ? G_IO_OUT : 0);
  GPollFD fds[] = { { events != 0 || !pump->hung_up ? pump->fd : -1, events, 0 },
                    { pump->channel->wake_fd, G_IO_IN, 0 } };
  g_poll (fds, G_N_ELEMENTS (fds), timeout);
  if (fds[1].revents != 0)
    eventfd_read (fds[1].fd, &(eventfd_t){ 0 });
  pump->hung_up |= (fds[0].revents & (G_IO_HUP | G_IO_ERR | G_IO_NVAL)) != 0;
  if (writes && (fds[0].revents & ~G_IO_IN) != 0)
    write_some (pump);
  if (read_size > 0 && (fds[0].revents & ~G_IO_OUT) != 0)
    read_some (pump, read_size);
}

static Outcome
run_pump (Pump *pump)
{
  GMutex *lock = &pump->channel->tunnel->lock;
  for (;;)
    {
      g_mutex_lock (lock);
      take_received (pump);
      Outcome outcome = get_outcome (pump);
      gsize read_size = get_read_size (pump);
      int timeout = pump->channel->tunnel->failure != NULL ? DRAIN_LOOK_MILLISECONDS : -1;
      g_mutex_unlock (lock);
      if (outcome != GO_ON)
        return outcome;
      move_bytes (pump, read_size, timeout);
    }
}

static void
wake_for_cancel (GCancellable *cancellable G_GNUC_UNUSED, gpointer fd)
{
  eventfd_write (*(int *) fd, 1);
}

static void
set_wake_fd (DfsChannel *self, int fd)
{
  DFS_LOCK (&self->tunnel->lock);
  self->wake_fd = fd;
}

static gboolean
explain_reset (DfsChannel *self, GError **error)
{
  DFS_LOCK (&self->tunnel->lock);
  return self->refused
         && dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                      "Start the server, on 127.0.0.1, ::1 or all addresses",
                      "Nothing in the sandbox takes a connection to port %u", self->port);
}

gboolean
dfs_channel_carry (DfsChannel *self, int fd, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) wake_fd = eventfd (0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (wake_fd < 0)
    return dfs_fail_errno (error, errno, "Cannot carry another connection");
  g_autofree guint8 *buffer = g_malloc (READ_BYTES);
  Pump pump = { self, fd, cancellable, buffer, .writing = g_byte_array_new () };
  set_wake_fd (self, wake_fd);
  gulong handler =
      cancellable != NULL
          ? g_cancellable_connect (cancellable, G_CALLBACK (wake_for_cancel), &wake_fd, NULL)
          : 0;
  Outcome outcome = run_pump (&pump);
  g_cancellable_disconnect (cancellable, handler);
  set_wake_fd (self, -1);
  g_byte_array_unref (pump.writing);
  return outcome == ENDED || explain_reset (self, error);
}
