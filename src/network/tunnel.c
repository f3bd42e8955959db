#include "network/tunnel-private.h"

#include <sys/eventfd.h>

#include "base/error.h"

#define TURN_INTERVAL (DFS_SECONDS (1) / DFS_TUNNEL_INCOMING_PER_SECOND)

enum
{
  /* A channel that delivers data gets the full window, while the tunnel has some to spare. */
  FIRST_WINDOW = 256 << 10,
  FULL_WINDOW = 2 << 20,
  MAX_EXTRA_WINDOW = 32 << 20,
  CREDIT_PARTS = 4, /* of a window */
  SLOT_BATCH = DFS_TUNNEL_MAX_INCOMING / 4,
  MAX_OUTPUT_BYTES = 64 << 20,
  MAX_PORT = 65535,
};

DfsTunnel *
dfs_tunnel_new (gsize output_room, const DfsTunnelHooks *hooks, gpointer data)
{
  DfsTunnel *self = g_atomic_rc_box_new (DfsTunnel);
  *self = (DfsTunnel){ hooks,
                       data,
                       output_room,
                       .channels = g_hash_table_new (NULL, NULL),
                       .answers = g_hash_table_new (NULL, NULL),
                       .output = g_byte_array_new (),
                       .next_id = 1,
                       .freed_slots = DFS_TUNNEL_MAX_INCOMING };
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

DfsTunnel *
dfs_tunnel_ref (DfsTunnel *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
tunnel_clear (gpointer data)
{
  DfsTunnel *self = data;
  g_clear_error (&self->failure);
  g_hash_table_unref (self->channels);
  g_hash_table_unref (self->answers);
  g_byte_array_unref (self->output);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
}

void
dfs_tunnel_unref (DfsTunnel *self)
{
  g_atomic_rc_box_release_full (self, tunnel_clear);
}

void
dfs_channel_wake (DfsChannel *self)
{
  if (self->wake_fd >= 0)
    eventfd_write (self->wake_fd, 1);
}

void
dfs_tunnel_break (DfsTunnel *self, const GError *reason)
{
  g_mutex_lock (&self->lock);
  gboolean is_first = self->failure == NULL;
  if (is_first)
    {
      self->failure = g_error_copy (reason);
      self->drain_end = dfs_monotonic_time () + DFS_SECONDS (DFS_TUNNEL_DRAIN_SECONDS);
    }
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->channels);
  for (gpointer channel; g_hash_table_iter_next (&iter, NULL, &channel);)
    dfs_channel_wake (channel);
  g_cond_broadcast (&self->changed);
  g_mutex_unlock (&self->lock);
  if (is_first)
    self->hooks->broken (self->data);
}

static gboolean
check_locked (DfsTunnel *self, GError **error)
{
  if (self->failure != NULL)
    g_propagate_error (error, g_error_copy (self->failure));
  return self->failure == NULL;
}

gboolean
dfs_tunnel_check (DfsTunnel *self, GError **error)
{
  DFS_LOCK (&self->lock);
  return check_locked (self, error);
}

gboolean
dfs_tunnel_is_busy (DfsTunnel *self)
{
  DFS_LOCK (&self->lock);
  return g_hash_table_size (self->channels) > 0 || self->output->len > 0;
}

void
dfs_tunnel_send (DfsTunnel *self, const DfsTunnelFrame *frame, gboolean urgent)
{
  DFS_ASSERT_LOCKED (&self->lock);
  if (self->failure != NULL)
    return;
  dfs_tunnel_frame_append (self->output, frame);
  self->urgent |= urgent || self->output->len >= MIN (DFS_TUNNEL_BULK_BYTES, self->output_room);
  g_cond_broadcast (&self->changed);
}

static void
send_control (DfsTunnel *self, DfsTunnelFrameType type, guint32 id, guint32 value)
{
  dfs_tunnel_send (self, &(DfsTunnelFrame){ type, id, value, NULL }, TRUE);
}

/* Listening. */

void
dfs_tunnel_listen (DfsTunnel *self, guint port)
{
  DFS_LOCK (&self->lock);
  g_hash_table_insert (self->answers, GUINT_TO_POINTER (port), NULL);
  send_control (self, DFS_TUNNEL_LISTEN, port, 0);
}

guint
dfs_tunnel_wait_answer (DfsTunnel *self, guint port, gint64 timeout, GCancellable *cancellable,
                        GError **error)
{
  gint64 deadline = dfs_monotonic_time () + timeout;
  DFS_LOCK (&self->lock);
  guint answer;
  while ((answer = GPOINTER_TO_UINT (g_hash_table_lookup (self->answers, GUINT_TO_POINTER (port))))
         == 0)
    {
      if (dfs_monotonic_time () >= deadline)
        return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "The tunnel's relay does not answer");
      if (!check_locked (self, error)
          || !dfs_cond_wait (&self->changed, &self->lock, deadline, cancellable, error))
        return 0;
    }
  if (answer <= MAX_PORT)
    return answer;
  return dfs_fail_errno (error, (int) (answer - DFS_TUNNEL_FAILED),
                         "The sandbox cannot listen on its 127.0.0.1:%u", port);
}

void
dfs_tunnel_unlisten (DfsTunnel *self, guint port)
{
  DFS_LOCK (&self->lock);
  g_hash_table_insert (self->answers, GUINT_TO_POINTER (port), NULL);
  send_control (self, DFS_TUNNEL_UNLISTEN, port, 0);
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->channels);
  for (DfsChannel *channel; g_hash_table_iter_next (&iter, NULL, (gpointer *) &channel);)
    if (channel->id % 2 == 0 && channel->port == port)
      {
        channel->aborted = TRUE;
        dfs_channel_wake (channel);
      }
}

/* Channels. */

static DfsChannel *
add_channel (DfsTunnel *self, guint32 id, guint port)
{
  DfsChannel *channel = g_new (DfsChannel, 1);
  *channel = (DfsChannel){ dfs_tunnel_ref (self),
                           id,
                           port,
                           .wake_fd = -1,
                           .received = g_byte_array_new (),
                           .window = FIRST_WINDOW,
                           .may_receive = FIRST_WINDOW,
                           .may_send = FULL_WINDOW };
  g_hash_table_insert (self->channels, GUINT_TO_POINTER (id), channel);
  return channel;
}

DfsChannel *
dfs_tunnel_connect (DfsTunnel *self, guint port)
{
  DFS_LOCK (&self->lock);
  while (g_hash_table_contains (self->channels, GUINT_TO_POINTER (self->next_id)))
    self->next_id += 2;
  DfsChannel *channel = add_channel (self, self->next_id, port);
  self->next_id += 2;
  send_control (self, DFS_TUNNEL_OPEN, channel->id, port);
  return channel;
}

void
dfs_channel_note_delivered (DfsChannel *self, gsize size)
{
  DfsTunnel *tunnel = self->tunnel;
  self->delivered += size;
  if (self->delivered < self->window / CREDIT_PARTS || self->got_end || self->got_reset)
    return;
  gsize growth = MIN (FULL_WINDOW - self->window, MAX_EXTRA_WINDOW - tunnel->extra_window);
  tunnel->extra_window += growth;
  self->window += growth;
  self->may_receive += self->delivered + growth;
  send_control (tunnel, DFS_TUNNEL_CREDIT, self->id, self->delivered + growth);
  self->delivered = 0;
}

void
dfs_channel_free (DfsChannel *self)
{
  g_autoptr (DfsTunnel) tunnel = self->tunnel;
  DFS_LOCK (&tunnel->lock);
  if (!self->got_reset && !(self->sent_end && self->got_end))
    send_control (tunnel, DFS_TUNNEL_RESET, self->id, 0);
  g_hash_table_remove (tunnel->channels, GUINT_TO_POINTER (self->id));
  tunnel->extra_window -= self->window - FIRST_WINDOW;
  tunnel->freed_slots += self->id % 2 == 0;
  g_cond_broadcast (&tunnel->changed);
  g_byte_array_unref (self->received);
  g_free (self);
}

/* Receiving. */

static gboolean
open_incoming (DfsTunnel *self, const DfsTunnelFrame *frame, DfsChannel **out_channel,
               GError **error)
{
  if (frame->id == 0 || frame->id % 2 != 0 || frame->value > MAX_PORT
      || g_hash_table_contains (self->channels, GUINT_TO_POINTER (frame->id)))
    return dfs_tunnel_fail_protocol (error, "a connection with a bad id or port");
  if (self->slots == 0)
    return dfs_tunnel_fail_protocol (error, "more connections than its limit");
  self->slots--;
  *out_channel = add_channel (self, frame->id, frame->value);
  gint64 earliest = dfs_monotonic_time () - DFS_TUNNEL_MAX_INCOMING * TURN_INTERVAL;
  (*out_channel)->turn = self->next_turn = MAX (self->next_turn, earliest) + TURN_INTERVAL;
  return TRUE;
}

static gboolean
note_answer (DfsTunnel *self, const DfsTunnelFrame *frame, GError **error)
{
  gboolean failed =
      frame->value > DFS_TUNNEL_FAILED && frame->value <= DFS_TUNNEL_FAILED + G_MAXINT8;
  if (!failed
      && (frame->value == 0 || frame->value > MAX_PORT
          || (frame->id != 0 && frame->value != frame->id)))
    return dfs_tunnel_fail_protocol (error, "a bad port");
  if (g_hash_table_contains (self->answers, GUINT_TO_POINTER (frame->id)))
    g_hash_table_insert (self->answers, GUINT_TO_POINTER (frame->id),
                         GUINT_TO_POINTER (frame->value));
  g_cond_broadcast (&self->changed);
  return TRUE;
}

static gboolean
update_channel (DfsChannel *self, const DfsTunnelFrame *frame, GError **error)
{
  gboolean is_news = TRUE;
  if (frame->type == DFS_TUNNEL_DATA)
    {
      if (frame->value > self->may_receive || self->got_end || self->got_reset)
        return dfs_tunnel_fail_protocol (error, "data beyond a connection's window or its end");
      is_news = self->received->len == 0;
      self->may_receive -= frame->value;
      self->spoke_last = FALSE;
      g_byte_array_append (self->received, frame->payload, frame->value);
    }
  else if (frame->type == DFS_TUNNEL_CREDIT)
    {
      if (frame->value > FULL_WINDOW - self->may_send)
        return dfs_tunnel_fail_protocol (error, "credit for data that it has not received");
      is_news = self->may_send == 0;
      self->may_send += frame->value;
    }
  self->got_end |= frame->type == DFS_TUNNEL_END;
  self->got_reset |= frame->type == DFS_TUNNEL_RESET;
  self->refused |= frame->type == DFS_TUNNEL_RESET && frame->value == DFS_TUNNEL_REFUSED;
  if (is_news)
    dfs_channel_wake (self);
  return TRUE;
}

static gboolean
apply_frame (DfsTunnel *self, const DfsTunnelFrame *frame, DfsChannel **out_opened, GError **error)
{
  DFS_LOCK (&self->lock);
  if (!check_locked (self, error))
    return FALSE;
  if (self->output->len > MAX_OUTPUT_BYTES)
    return dfs_tunnel_fail_protocol (error, "frames without reading ours");
  if (frame->type == DFS_TUNNEL_OPEN)
    return open_incoming (self, frame, out_opened, error);
  if (frame->type == DFS_TUNNEL_LISTEN || frame->type == DFS_TUNNEL_UNLISTEN)
    return note_answer (self, frame, error);
  /* Frames may still arrive for a channel that we have reset. */
  DfsChannel *channel = g_hash_table_lookup (self->channels, GUINT_TO_POINTER (frame->id));
  return channel == NULL || update_channel (channel, frame, error);
}

static gboolean
handle_frame (const DfsTunnelFrame *frame, gpointer data, GError **error)
{
  DfsTunnel *self = data;
  DfsChannel *opened = NULL;
  if (!apply_frame (self, frame, &opened, error))
    return FALSE;
  if (opened != NULL)
    self->hooks->accept (self->data, opened, frame->value);
  else if (frame->type == DFS_TUNNEL_RESET && frame->id == 0)
    self->hooks->refused (self->data, frame->value);
  return TRUE;
}

gboolean
dfs_tunnel_receive (DfsTunnel *self, const void *bytes, gsize size, GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (dfs_tunnel_parse (&self->parser, bytes, size, handle_frame, self, &failure))
    return TRUE;
  dfs_tunnel_break (self, failure);
  return dfs_propagate (error, &failure);
}

/* Sending. */

/* Freed slots usually travel with other output. */
static gboolean
has_output (DfsTunnel *self, gboolean only_urgent)
{
  return (self->output->len > 0 && (self->urgent || !only_urgent))
         || (self->freed_slots > 0 && self->slots < SLOT_BATCH);
}

gboolean
dfs_tunnel_wait_output (DfsTunnel *self, gboolean only_urgent, gint64 deadline,
                        GCancellable *cancellable)
{
  DFS_LOCK (&self->lock);
  while (!has_output (self, only_urgent))
    if (dfs_monotonic_time () >= deadline
        || !dfs_cond_wait (&self->changed, &self->lock, deadline, cancellable, NULL))
      return FALSE;
  return TRUE;
}

static void
wake_if_waiting (gpointer id G_GNUC_UNUSED, gpointer value, gpointer data G_GNUC_UNUSED)
{
  DfsChannel *channel = value;
  if (channel->waits_for_room)
    dfs_channel_wake (channel);
  channel->waits_for_room = FALSE;
}

GBytes *
dfs_tunnel_take_output (DfsTunnel *self, gsize most)
{
  DFS_LOCK (&self->lock);
  if (self->freed_slots > 0)
    dfs_tunnel_frame_append (self->output,
                             &(DfsTunnelFrame){ DFS_TUNNEL_CREDIT, 0, self->freed_slots, NULL });
  self->slots += self->freed_slots;
  self->freed_slots = 0;

  GByteArray *taken = self->output;
  if (taken->len >= self->output_room)
    g_hash_table_foreach (self->channels, wake_if_waiting, NULL);
  self->output = g_byte_array_new ();
  if (taken->len > most)
    {
      g_byte_array_append (self->output, taken->data + most, taken->len - most);
      g_byte_array_set_size (taken, most);
    }
  self->urgent &= self->output->len > 0;
  return g_byte_array_free_to_bytes (taken);
}
