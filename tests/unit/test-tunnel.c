/* The limits that the host's end of the tunnel puts on a sandbox, and the quota's share. */
#include "network/tunnel.h"

#include <sys/socket.h>

#include "base/config/files.h"
#include "gate/shared-quota.h"
#include "isolated-dirs.h"
#include "network/frame.h"

enum
{
  PORT = 80,
  OUTPUT_ROOM = 1 << 20,
  QUOTA = 1000,
};

typedef struct
{
  DfsTunnel *tunnel;
  GPtrArray *channels;
  guint breaks;
  GCancellable *impatient; /* cancelled, so that a wait fails at once */
} Fixture;

static void
accept_channel (gpointer data, DfsChannel *channel, guint port G_GNUC_UNUSED)
{
  g_ptr_array_add (((Fixture *) data)->channels, channel);
}

static void
count_break (gpointer data)
{
  ((Fixture *) data)->breaks++;
}

static void
drain (Fixture *self)
{
  g_bytes_unref (dfs_tunnel_take_output (self->tunnel, G_MAXSIZE));
}

static void
set_up (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  static const DfsTunnelHooks hooks = { accept_channel, NULL, count_break };
  dfs_clock_freeze ();
  *self = (Fixture){ dfs_tunnel_new (OUTPUT_ROOM, &hooks, self),
                     g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_channel_free), 0,
                     g_cancellable_new () };
  g_cancellable_cancel (self->impatient);
  drain (self);
}

static void
tear_down (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  g_ptr_array_unref (self->channels);
  dfs_tunnel_unref (self->tunnel);
  g_object_unref (self->impatient);
}

static gboolean
receive (Fixture *self, DfsTunnelFrameType type, guint32 id, guint32 value)
{
  g_autofree guint8 *zeros = g_malloc0 (type == DFS_TUNNEL_DATA ? value + 1 : 1);
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  dfs_tunnel_frame_append (bytes, &(DfsTunnelFrame){ type, id, value, zeros });
  return dfs_tunnel_receive (self->tunnel, bytes->data, bytes->len, NULL);
}

static void
assert_broken (Fixture *self)
{
  g_autoptr (GError) error = NULL;
  g_assert_false (dfs_tunnel_check (self->tunnel, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_PROTOCOL);
  g_assert_cmpuint (self->breaks, ==, 1);
}

/* Each follows the opening of connection 2. */
static const struct
{
  const char *name;
  guint32 before[3]; /* type, id and value */
  guint32 bad[3];
} violations[] = {
  { "unknown-type", .bad = { DFS_TUNNEL_UNLISTEN + 1, 2 } },
  { "empty-data", .bad = { DFS_TUNNEL_DATA, 2, 0 } },
  { "long-data", .bad = { DFS_TUNNEL_DATA, 4, DFS_TUNNEL_MAX_DATA_BYTES + 1 } },
  { "past-the-window",
    { DFS_TUNNEL_DATA, 2, DFS_TUNNEL_MAX_DATA_BYTES },
    { DFS_TUNNEL_DATA, 2, 1 } },
  { "past-the-end", { DFS_TUNNEL_END, 2 }, { DFS_TUNNEL_DATA, 2, 1 } },
  { "unearned-credit", .bad = { DFS_TUNNEL_CREDIT, 2, 1 } },
  { "id-in-use", .bad = { DFS_TUNNEL_OPEN, 2, PORT } },
  { "our-id", .bad = { DFS_TUNNEL_OPEN, 1, PORT } },
  { "no-port", .bad = { DFS_TUNNEL_OPEN, 4, G_MAXUINT16 + 1 } },
  { "another-port", .bad = { DFS_TUNNEL_LISTEN, PORT, PORT + 1 } },
};

static void
test_violation (Fixture *self, gconstpointer data)
{
  const guint32 *before = violations[GPOINTER_TO_UINT (data)].before;
  const guint32 *bad = violations[GPOINTER_TO_UINT (data)].bad;
  g_assert_true (receive (self, DFS_TUNNEL_OPEN, 2, PORT));
  g_assert_true (before[0] == 0 || receive (self, before[0], before[1], before[2]));
  g_assert_false (receive (self, bad[0], bad[1], bad[2]));
  assert_broken (self);
}

static void
open_all (Fixture *self)
{
  for (guint i = 1; i <= DFS_TUNNEL_MAX_INCOMING; i++)
    g_assert_true (receive (self, DFS_TUNNEL_OPEN, 2 * i, PORT));
}

static void
test_connections_are_limited (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  open_all (self);
  g_ptr_array_remove_index (self->channels, 0);
  drain (self);
  g_assert_true (receive (self, DFS_TUNNEL_OPEN, 2, PORT));
  /* A slot is free again only once the sandbox has read that it is. */
  g_ptr_array_remove_index (self->channels, 0);
  g_assert_false (receive (self, DFS_TUNNEL_OPEN, 4, PORT));
  assert_broken (self);
}

static guint
count_admitted (Fixture *self)
{
  guint count = 0;
  for (guint i = 0; i < self->channels->len; i++)
    count += dfs_channel_wait_turn (self->channels->pdata[i], self->impatient);
  return count;
}

static void
test_their_rate_is_limited (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  open_all (self);
  g_assert_cmpuint (count_admitted (self), ==, DFS_TUNNEL_MAX_INCOMING);
  g_ptr_array_set_size (self->channels, 0);
  drain (self);
  open_all (self);
  g_assert_cmpuint (count_admitted (self), ==, 0);
  dfs_clock_advance (DFS_SECONDS (1));
  g_assert_cmpuint (count_admitted (self), ==, DFS_TUNNEL_INCOMING_PER_SECOND);
}

static void
test_data_before_a_reset_is_delivered (Fixture *self, gconstpointer has_end)
{
  int ends[2];
  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM, 0, ends));
  g_auto (DfsFd) ours = ends[0];
  g_auto (DfsFd) theirs = ends[1];
  g_assert_true (receive (self, DFS_TUNNEL_OPEN, 2, PORT) && receive (self, DFS_TUNNEL_DATA, 2, 5));
  g_assert_true (has_end == NULL || receive (self, DFS_TUNNEL_END, 2, 0));
  g_assert_true (receive (self, DFS_TUNNEL_RESET, 2, 0));
  g_assert_cmpint (dfs_channel_carry (self->channels->pdata[0], ours, NULL, NULL), ==,
                   has_end != NULL);
  char buffer[10];
  g_assert_cmpint (recv (theirs, buffer, sizeof buffer, MSG_DONTWAIT), ==, 5);
}

static void
test_a_break_ends_a_stalled_connection (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  int ends[2];
  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM, 0, ends));
  g_auto (DfsFd) ours = ends[0];
  g_auto (DfsFd) theirs = ends[1];
  for (guint32 id = 2; id <= 4; id += 2)
    g_assert_true (receive (self, DFS_TUNNEL_OPEN, id, PORT)
                   && receive (self, DFS_TUNNEL_DATA, id, 5)
                   && receive (self, DFS_TUNNEL_END, id, 0));
  g_assert_false (receive (self, DFS_TUNNEL_OPEN, 1, PORT));
  dfs_channel_carry (self->channels->pdata[0], ours, NULL, NULL);
  char buffer[10];
  g_assert_cmpint (recv (theirs, buffer, sizeof buffer, MSG_DONTWAIT), ==, 5);

  while (send (theirs, buffer, sizeof buffer, MSG_DONTWAIT) > 0)
    continue;
  dfs_clock_advance (DFS_SECONDS (DFS_TUNNEL_DRAIN_SECONDS));
  /* Nobody reads at the other end of this one, which is full. */
  g_assert_false (dfs_channel_carry (self->channels->pdata[1], theirs, NULL, NULL));
}

/* The two providers stand for two processes: they share nothing but the state directory. */
static void
test_processes_share_half_the_quota (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  DfsProvider first = { .state_dir = (char *) g_get_user_state_dir (),
                        .requests_per_minute = QUOTA,
                        .quota_key = (char *) "key" };
  DfsProvider second = first;
  guint taken = 0;
  for (guint tenths = 0; tenths < 600; tenths++)
    {
      while (dfs_shared_quota_take (taken % 2 == 0 ? &first : &second, self->impatient, NULL))
        taken++;
      dfs_clock_advance (DFS_MILLISECONDS (100));
    }
  g_assert_cmpuint (taken, <=, QUOTA / 2);
  g_assert_cmpuint (taken, >, QUOTA / 2 - 5);
}

static void
add_test (const char *name, void (*test) (Fixture *self, gconstpointer data), gconstpointer data)
{
  g_autofree char *path = g_strconcat ("/tunnel/", name, NULL);
  g_test_add (path, Fixture, data, set_up, test, tear_down);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  for (guint i = 0; i < G_N_ELEMENTS (violations); i++)
    add_test (violations[i].name, test_violation, GUINT_TO_POINTER (i));
  add_test ("connections-are-limited", test_connections_are_limited, NULL);
  add_test ("their-rate-is-limited", test_their_rate_is_limited, NULL);
  add_test ("reset-without-an-end", test_data_before_a_reset_is_delivered, NULL);
  add_test ("reset-after-an-end", test_data_before_a_reset_is_delivered, "end");
  add_test ("a-break-ends-a-stalled-connection", test_a_break_ends_a_stalled_connection, NULL);
  add_test ("processes-share-half-the-quota", test_processes_share_half_the_quota, NULL);
  return g_test_run ();
}
