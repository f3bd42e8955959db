/* The frames that a sandbox's relay sends, cut into pieces of the size that the first byte gives.
 */
#include "fuzz.h"
#include "network/tunnel-private.h"

static void
accept_channel (gpointer channels, DfsChannel *channel, guint port)
{
  g_assert_cmpuint (port, <=, G_MAXUINT16);
  g_ptr_array_add (channels, channel);
}

static void
ignore_refusal (gpointer channels G_GNUC_UNUSED, guint port G_GNUC_UNUSED)
{
}

static void
ignore_break (gpointer channels G_GNUC_UNUSED)
{
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  static const DfsTunnelHooks hooks = { accept_channel, ignore_refusal, ignore_break };
  g_autoptr (GPtrArray) channels =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_channel_free);
  g_autoptr (DfsTunnel) tunnel = dfs_tunnel_new (G_MAXUINT16, &hooks, channels);
  g_ptr_array_add (channels, dfs_tunnel_connect (tunnel, 80));
  dfs_tunnel_listen (tunnel, 0);
  g_bytes_unref (dfs_tunnel_take_output (tunnel, G_MAXSIZE));

  for (gsize at = 1; at < size; at += data[0] + 1)
    {
      g_autoptr (GError) error = NULL;
      gboolean ok = dfs_tunnel_receive (tunnel, data + at, MIN (data[0] + 1U, size - at), &error);
      fuzz_check_outcome (ok, error);
      g_assert_true (ok == dfs_tunnel_check (tunnel, NULL));
      if (!ok)
        break;
    }

  g_assert_cmpuint (channels->len, <=, 1 + DFS_TUNNEL_MAX_INCOMING);
  for (guint i = 0; i < channels->len; i++)
    {
      const DfsChannel *channel = channels->pdata[i];
      g_assert_cmpuint (channel->received->len + channel->may_receive, ==, channel->window);
    }
  g_autoptr (GError) error = NULL;
  guint port = dfs_tunnel_wait_answer (tunnel, 0, 0, NULL, &error);
  fuzz_check_outcome (port != 0, error);
  g_assert_cmpuint (port, <=, G_MAXUINT16);
  return 0;
}
