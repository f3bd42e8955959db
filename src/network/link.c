#include "network/link.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "provider/lib/process/pipes.h"

/* A stream of events gets fewer than two requests a second, in both directions together. */
#define EVENT_INTERVAL DFS_MILLISECONDS (550)
#define YIELD_TIME DFS_MILLISECONDS (20) /* lets the other direction take the next slot */
#define GATHER_TIME DFS_MILLISECONDS (15)
#define THROTTLED_WAIT DFS_SECONDS (1)
#define RECENT DFS_SECONDS (60)

enum
{
  STREAM_OUTPUT_BYTES = 512 << 10,
  POLL_SECONDS = 20,
};

typedef enum
{
  SENDER,
  RECEIVER,
  N_THREADS,
} Direction;

struct DfsLink
{
  DfsRelaySession session;
  DfsTunnel *tunnel;
  DfsPipes *pipes;    /* on a stream, once it is started */
  GCancellable *stop; /* while it is started */
  GThread *threads[N_THREADS];

  /* The rest is for a polled link. */
  gboolean begun;
  GBytes *unconfirmed; /* nullable; only for the sender, like @sent */
  guint64 sent;
  atomic_bool sending;
  _Atomic guint64 received;
  _Atomic gint64 last_answer;

  GMutex lock; /* for all that follows */
  GCond changed;
  gint64 next_slot;
  Direction went_last;
  gboolean answer_is_due;
};

DfsLink *
dfs_link_new (const DfsRelaySession *session, const DfsTunnelHooks *hooks, gpointer data)
{
  DfsLink *self = g_new0 (DfsLink, 1);
  self->session = *session;
  self->tunnel = dfs_tunnel_new (dfs_relay_is_polled (session) ? dfs_relay_input_room (session)
                                                               : STREAM_OUTPUT_BYTES,
                                 hooks, data);
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

void
dfs_link_free (DfsLink *self)
{
  g_autoptr (GError) reason = NULL;
  dfs_fail (&reason, DFS_ERROR_UNAVAILABLE, NULL, "The tunnel was closed");
  dfs_tunnel_break (self->tunnel, reason);
  dfs_link_suspend (self);
  g_clear_pointer (&self->pipes, dfs_pipes_release);
  g_clear_pointer (&self->unconfirmed, g_bytes_unref);
  dfs_tunnel_unref (self->tunnel);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self);
}

DfsTunnel *
dfs_link_get_tunnel (DfsLink *self)
{
  return self->tunnel;
}

static gboolean
deliver (DfsLink *self, GBytes *bytes, GError **error)
{
  return dfs_tunnel_receive (self->tunnel, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes),
                             error);
}

static gpointer
end_thread (DfsLink *self, const GError *failure)
{
  if (failure != NULL && !g_cancellable_is_cancelled (self->stop))
    dfs_tunnel_break (self->tunnel, failure);
  return NULL;
}

/* On a stream. */

static gpointer
write_stream (gpointer data)
{
  DfsLink *self = data;
  while (dfs_tunnel_wait_output (self->tunnel, FALSE, DFS_FOREVER, self->stop))
    {
      g_autoptr (GBytes) bytes = dfs_tunnel_take_output (self->tunnel, G_MAXSIZE);
      dfs_relay_get_provider (&self->session)->stats.bytes_sent +=
          (gint64) g_bytes_get_size (bytes);
      if (!dfs_pipes_send (self->pipes, bytes, self->stop))
        break;
    }
  return NULL;
}

static gpointer
read_stream (gpointer data)
{
  DfsLink *self = data;
  DfsStats *stats = &dfs_relay_get_provider (&self->session)->stats;
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      g_autoptr (GBytes) bytes = dfs_pipes_receive (self->pipes, DFS_FOREVER, self->stop, &failure);
      if (bytes == NULL || !deliver (self, bytes, &failure))
        return end_thread (self, failure);
      stats->bytes_received += (gint64) g_bytes_get_size (bytes);
    }
}

/* In requests. */

/* A provider that throttles us slows the connections down, and does not end them. */
static GBytes *
exchange (DfsLink *self, const DfsRelayRequest *request, GCancellable *cancellable, GError **error)
{
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      GBytes *output = dfs_relay_exchange (&self->session, request, cancellable, &failure);
      if (output != NULL)
        {
          self->last_answer = dfs_monotonic_time ();
          return output;
        }
      if (!dfs_error_is (failure, DFS_ERROR_CAPACITY) || request->step != DFS_RELAY_NEXT)
        dfs_propagate (error, &failure);
      else if (dfs_sleep (THROTTLED_WAIT, cancellable, error))
        continue;
      return NULL;
    }
}

/* Sends what the relay has not confirmed, or else the next output. Returns its own output. */
static GBytes *
send_piece (DfsLink *self, gsize room, GCancellable *cancellable, GError **error)
{
  self->sending = TRUE;
  if (self->unconfirmed == NULL)
    self->unconfirmed =
        dfs_tunnel_take_output (self->tunnel, dfs_relay_input_room (&self->session));
  DfsRelayRequest request = { self->begun ? DFS_RELAY_NEXT : DFS_RELAY_FIRST, self->unconfirmed,
                              self->sent, self->received, .room = room };
  GBytes *output = exchange (self, &request, cancellable, error);
  if (output == NULL)
    return NULL;
  self->sent += g_bytes_get_size (self->unconfirmed);
  g_clear_pointer (&self->unconfirmed, g_bytes_unref);
  self->sending = FALSE;
  return output;
}

/* Takes the next slot and returns 0, if that has come or @urgent. Otherwise returns its time. */
static gint64
take_slot (DfsLink *self, Direction direction, gboolean urgent)
{
  DFS_ASSERT_LOCKED (&self->lock);
  gint64 slot = self->next_slot + (self->went_last == direction ? YIELD_TIME : 0);
  if (!urgent && dfs_monotonic_time () < slot)
    return slot;
  self->next_slot = dfs_monotonic_time () + EVENT_INTERVAL;
  self->went_last = direction;
  return 0;
}

static void
wait_to_send (DfsLink *self)
{
  for (gint64 slot = 1; slot != 0 && !g_cancellable_is_cancelled (self->stop);)
    {
      gboolean urgent = dfs_tunnel_wait_output (self->tunnel, TRUE, slot, self->stop);
      DFS_LOCK (&self->lock);
      slot = take_slot (self, SENDER, urgent);
      self->answer_is_due |= urgent;
      g_cond_broadcast (&self->changed);
    }
}

static gpointer
send_requests (gpointer data)
{
  DfsLink *self = data;
  g_autoptr (GError) failure = NULL;
  while (failure == NULL && dfs_tunnel_wait_output (self->tunnel, FALSE, DFS_FOREVER, self->stop))
    {
      wait_to_send (self);
      if (dfs_sleep (GATHER_TIME, self->stop, &failure))
        g_bytes_unref (send_piece (self, 0, self->stop, &failure));
    }
  return end_thread (self, failure);
}

static void
wait_to_poll (DfsLink *self, gboolean urgent)
{
  DFS_LOCK (&self->lock);
  for (gint64 slot; (slot = take_slot (self, RECEIVER, urgent || self->answer_is_due)) != 0;)
    if (!dfs_cond_wait (&self->changed, &self->lock, slot, self->stop, NULL))
      break;
  self->answer_is_due = FALSE;
}

static gboolean
deliver_reply (DfsLink *self, GBytes *output, GError **error)
{
  self->received += g_bytes_get_size (output);
  return deliver (self, output, error);
}

static gpointer
poll_relay (gpointer data)
{
  DfsLink *self = data;
  guint wait =
      CLAMP (dfs_relay_get_provider (&self->session)->command_seconds / 2, 1, POLL_SECONDS);
  for (gboolean urgent = TRUE;;)
    {
      wait_to_poll (self, urgent);
      DfsRelayRequest request = { DFS_RELAY_NEXT, .received = self->received,
                                  .room = dfs_relay_output_room (&self->session), .wait = wait };
      g_autoptr (GError) failure = NULL;
      g_autoptr (GBytes) output = exchange (self, &request, self->stop, &failure);
      if (output == NULL || !deliver_reply (self, output, &failure))
        return end_thread (self, failure);
      urgent = g_bytes_get_size (output) >= MIN (DFS_TUNNEL_BULK_BYTES, request.room);
    }
}

/* Starting and stopping. */

static gboolean
greet (DfsLink *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_relay_is_polled (&self->session))
    {
      self->pipes = dfs_relay_open (&self->session, cancellable, error);
      return self->pipes != NULL;
    }
  g_autoptr (GBytes) output =
      send_piece (self, dfs_relay_output_room (&self->session), cancellable, error);
  self->begun |= output != NULL;
  return output != NULL && deliver_reply (self, output, error);
}

gboolean
dfs_link_start (DfsLink *self, GCancellable *cancellable, GError **error)
{
  if (dfs_link_is_started (self))
    return dfs_tunnel_check (self->tunnel, error);
  if (!greet (self, cancellable, error))
    return FALSE;
  gboolean polled = self->pipes == NULL;
  self->stop = g_cancellable_new ();
  self->threads[SENDER] =
      dfs_thread_new ("tunnel-send", polled ? send_requests : write_stream, self, error);
  if (self->threads[SENDER] != NULL)
    self->threads[RECEIVER] =
        dfs_thread_new ("tunnel-receive", polled ? poll_relay : read_stream, self, error);
  if (self->threads[RECEIVER] == NULL)
    dfs_link_suspend (self);
  return dfs_link_is_started (self);
}

gboolean
dfs_link_is_started (DfsLink *self)
{
  return self->stop != NULL;
}

void
dfs_link_suspend (DfsLink *self)
{
  g_cancellable_cancel (self->stop);
  for (Direction direction = 0; direction < N_THREADS; direction++)
    g_clear_pointer (&self->threads[direction], g_thread_join);
  g_clear_object (&self->stop);
}

gboolean
dfs_link_is_sending (DfsLink *self)
{
  return self->sending;
}

void
dfs_link_leave (DfsLink *self, GCancellable *cancellable)
{
  dfs_link_suspend (self);
  if (self->begun && dfs_monotonic_time () - self->last_answer < RECENT)
    g_bytes_unref (dfs_relay_exchange (
        &self->session, &(DfsRelayRequest){ .step = DFS_RELAY_LEAVE }, cancellable, NULL));
}
