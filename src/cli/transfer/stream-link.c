/* A link over a stream, with no spool in the sandbox. */
#include "cli/transfer/link.h"
#include "provider/lib/process/script.h"

#define CLEAN_UP_TIME DFS_SECONDS (3)
/* With no byte in either direction. A script is silent while it puts a large tree in place. */
#define STALL_MINUTES 10

enum
{
  BULK_BYTES = 1 << 20, /* an exchange that expects this much widens the pipes */
};

typedef struct
{
  DfsLink parent;
  DfsUse use;
  DfsFileLock no_pause;
  DfsPipes *pipes;
  DfsStats *stats;
  gboolean has_sent;
  _Atomic gint64 last_sent;  /* when the last piece was taken */
  DfsCompressor *compressor; /* these two are %NULL with no compression */
  DfsDecompressor *decompressor;
} StreamLink;

static gboolean
send_raw (StreamLink *self, const void *bytes, gsize size, GCancellable *cancellable)
{
  g_autoptr (GBytes) piece = g_bytes_new_static (bytes, size);
  self->stats->bytes_sent += (gint64) size;
  gboolean sent = dfs_pipes_send (self->pipes, piece, cancellable);
  self->last_sent = dfs_monotonic_time ();
  return sent;
}

static gboolean
send_compressed (StreamLink *self, const void *bytes, gsize size, DfsFlush flush,
                 GCancellable *cancellable)
{
  g_autoptr (GByteArray) ready = g_byte_array_new ();
  dfs_compressor_add (self->compressor, bytes, size, flush, ready);
  return send_raw (self, ready->data, ready->len, cancellable);
}

static gboolean
link_send (DfsLink *link, const void *bytes, gsize size, GCancellable *cancellable)
{
  StreamLink *self = (StreamLink *) link;
  self->has_sent = TRUE;
  return self->compressor != NULL ? send_compressed (self, bytes, size, DFS_FLUSH_NONE, cancellable)
                                  : send_raw (self, bytes, size, cancellable);
}

static void
link_end_input (DfsLink *link, GCancellable *cancellable)
{
  StreamLink *self = (StreamLink *) link;
  if (self->compressor != NULL)
    send_compressed (self, "", 0, DFS_FLUSH_END, cancellable);
  dfs_pipes_end_input (self->pipes);
}

static GBytes *
receive_raw (StreamLink *self, GCancellable *cancellable, GError **error)
{
  const gint64 patience = DFS_SECONDS (STALL_MINUTES * 60);
  for (gint64 left = patience; left > 0; left = self->last_sent + patience - dfs_monotonic_time ())
    {
      g_autoptr (GBytes) bytes = dfs_pipes_receive (self->pipes, left, cancellable, error);
      if (bytes == NULL)
        return NULL;
      self->stats->bytes_received += (gint64) g_bytes_get_size (bytes);
      if (g_bytes_get_size (bytes) > 0)
        return g_steal_pointer (&bytes);
    }
  dfs_fail (error, DFS_ERROR_UNAVAILABLE, "Check that the sandbox is not paused, and try again",
            "The transfer has stalled for %d minutes", STALL_MINUTES);
  return NULL;
}

static GBytes *
receive_compressed (StreamLink *self, GCancellable *cancellable, GError **error)
{
  while (!g_cancellable_set_error_if_cancelled (cancellable, error))
    {
      g_autoptr (GBytes) bytes = dfs_decompressor_read (self->decompressor);
      if (bytes == NULL)
        dfs_fail (error, DFS_ERROR_PROTOCOL, "Try again", "The compressed output is damaged");
      if (bytes == NULL || g_bytes_get_size (bytes) > 0)
        return g_steal_pointer (&bytes);
      GBytes *more = receive_raw (self, cancellable, error);
      if (more == NULL)
        return NULL;
      dfs_decompressor_feed (self->decompressor, more);
    }
  return NULL;
}

static GBytes *
link_receive (DfsLink *link, GCancellable *cancellable, GError **error)
{
  StreamLink *self = (StreamLink *) link;
  return (self->decompressor != NULL ? receive_compressed : receive_raw) (self, cancellable, error);
}

/* At the end of its input the script removes what it has unpacked, and then exits. */
static void
await_exit (StreamLink *self)
{
  dfs_pipes_end_input (self->pipes);
  gint64 deadline = dfs_monotonic_time () + CLEAN_UP_TIME;
  for (gint64 left; (left = deadline - dfs_monotonic_time ()) > 0;)
    {
      g_autoptr (GBytes) ignored = dfs_pipes_receive (self->pipes, left, NULL, NULL);
      if (ignored == NULL)
        return;
    }
}

static void
link_close (DfsLink *link, gboolean ended)
{
  g_autofree StreamLink *self = (StreamLink *) link;
  G_GNUC_UNUSED g_auto (DfsUse) use = self->use;
  G_GNUC_UNUSED g_auto (DfsFileLock) no_pause = self->no_pause;
  if (!ended && self->has_sent)
    await_exit (self);
  g_clear_pointer (&self->pipes, dfs_pipes_release);
  g_clear_pointer (&self->compressor, dfs_compressor_free);
  g_clear_pointer (&self->decompressor, dfs_decompressor_free);
}

static gboolean
start (StreamLink *self, DfsRemote *remote, const char *script, GCancellable *cancellable,
       GError **error)
{
  DfsTransport *transport = dfs_remote_get_transport (remote);
  DfsGate *gate = dfs_remote_get_gate (remote);
  if (!dfs_gate_begin_use (gate, &self->use, cancellable, error)
      || !dfs_file_lock_take (&self->no_pause, dfs_gate_get_provider (gate),
                              dfs_gate_get_name (gate), DFS_LOCK_JOBS, LOCK_SH,
                              DFS_OPERATION_TIMEOUT, cancellable, error))
    return FALSE;
  /* The script comes as the first line, since the one that opens a stream must be short. */
  self->pipes =
      transport->kind->open (transport, DFS_SCRIPT_FROM_LINE, DFS_OPEN_PLAIN, cancellable, error);
  if (self->pipes == NULL)
    return FALSE;
  g_autofree char *line = dfs_script_to_line (script);
  DfsExchange load = { line, strlen (line), .expected_size = BULK_BYTES, .max_size = G_MAXSIZE };
  g_autoptr (GBytes) nothing = dfs_pipes_exchange (self->pipes, &load, cancellable, error);
  return nothing != NULL;
}

DfsLink *
dfs_stream_link_open (DfsSandbox *sandbox, const char *script, DfsCompression compression,
                      GCancellable *cancellable, GError **error)
{
  DfsRemote *remote = dfs_sandbox_get_remote (sandbox);
  StreamLink *self = g_new (StreamLink, 1);
  *self = (StreamLink){ { link_send, link_end_input, link_receive, link_close },
                        .use = DFS_NO_USE,
                        .no_pause = DFS_NO_LOCK,
                        .stats = &dfs_remote_get_transport (remote)->provider->stats };
  if (compression != DFS_COMPRESSION_NONE)
    {
      self->compressor = dfs_compressor_new (compression, FALSE);
      self->decompressor = dfs_decompressor_new (compression);
    }
  if (start (self, remote, script, cancellable, error))
    return &self->parent;
  link_close (&self->parent, FALSE);
  return NULL;
}
