/* A link over a stream, with no spool in the sandbox. */
#define ZLIB_CONST
#include <zlib.h>

#include "cli/transfer/link.h"
#include "provider/lib/process/pipes.h"

#define CLEAN_UP_TIME DFS_SECONDS (3)

/* The script comes as the first line, since the one that opens a stream must be short. */
#define LOADER "read -r line || exit; eval \"$(printf %s \"$line\" | base64 -d)\""

enum
{
  GZIP_WINDOW = MAX_WBITS + 16,
  BUFFER_BYTES = 256 << 10,
  BULK_BYTES = 1 << 20, /* an exchange that expects this much widens the pipes */
};

typedef struct
{
  DfsLink parent;
  DfsUse use;
  DfsPipes *pipes;
  DfsStats *stats;
  gboolean compressed;
  gboolean has_sent;
  z_stream deflater;
  int level;
  z_stream inflater;
  GBytes *inflating; /* nullable: what the inflater reads */
} StreamLink;

static gboolean
send_raw (StreamLink *self, const void *bytes, gsize size, GCancellable *cancellable)
{
  g_autoptr (GBytes) piece = g_bytes_new_static (bytes, size);
  self->stats->bytes_sent += (gint64) size;
  return dfs_pipes_send (self->pipes, piece, cancellable);
}

static gboolean
send_deflated (StreamLink *self, const void *bytes, gsize size, int flush,
               GCancellable *cancellable)
{
  guint8 buffer[BUFFER_BYTES / 4];
  self->deflater.next_in = bytes;
  self->deflater.avail_in = size;
  do
    {
      self->deflater.next_out = buffer;
      self->deflater.avail_out = sizeof buffer;
      deflate (&self->deflater, flush);
      if (!send_raw (self, buffer, sizeof buffer - self->deflater.avail_out, cancellable))
        return FALSE;
    }
  while (self->deflater.avail_out == 0);
  return TRUE;
}

/* Data that does not shrink is only stored, which is many times faster. */
static gboolean
choose_level (StreamLink *self, const void *bytes, gsize size, GCancellable *cancellable)
{
  int level = dfs_data_compresses (bytes, size) ? Z_BEST_SPEED : Z_NO_COMPRESSION;
  if (level == self->level)
    return TRUE;
  if (!send_deflated (self, NULL, 0, Z_BLOCK, cancellable))
    return FALSE;
  guint8 rest[64];
  self->deflater.next_out = rest;
  self->deflater.avail_out = sizeof rest;
  if (deflateParams (&self->deflater, level, Z_DEFAULT_STRATEGY) == Z_OK)
    self->level = level;
  return send_raw (self, rest, sizeof rest - self->deflater.avail_out, cancellable);
}

static gboolean
link_send (DfsLink *link, const void *bytes, gsize size, GCancellable *cancellable)
{
  StreamLink *self = (StreamLink *) link;
  self->has_sent = TRUE;
  if (!self->compressed)
    return send_raw (self, bytes, size, cancellable);
  return choose_level (self, bytes, size, cancellable)
         && send_deflated (self, bytes, size, Z_NO_FLUSH, cancellable);
}

static void
link_end_input (DfsLink *link, GCancellable *cancellable)
{
  StreamLink *self = (StreamLink *) link;
  if (self->compressed)
    send_deflated (self, NULL, 0, Z_FINISH, cancellable);
  dfs_pipes_end_input (self->pipes);
}

static GBytes *
receive_raw (StreamLink *self, GCancellable *cancellable, GError **error)
{
  GBytes *bytes = dfs_pipes_receive (self->pipes, DFS_FOREVER, cancellable, error);
  self->stats->bytes_received += bytes != NULL ? (gint64) g_bytes_get_size (bytes) : 0;
  return bytes;
}

static GBytes *
receive_inflated (StreamLink *self, GCancellable *cancellable, GError **error)
{
  z_stream *stream = &self->inflater;
  g_autofree guint8 *buffer = g_malloc (BUFFER_BYTES);
  stream->next_out = buffer;
  stream->avail_out = BUFFER_BYTES;
  while (!g_cancellable_set_error_if_cancelled (cancellable, error))
    {
      int status = inflate (stream, Z_NO_FLUSH);
      if (status == Z_DATA_ERROR || (stream->avail_out == BUFFER_BYTES && stream->avail_in > 0))
        {
          dfs_fail (error, DFS_ERROR_PROTOCOL, "Try again", "The compressed output is damaged");
          return NULL;
        }
      if (stream->avail_out < BUFFER_BYTES)
        return g_bytes_new_take (g_steal_pointer (&buffer), BUFFER_BYTES - stream->avail_out);
      g_clear_pointer (&self->inflating, g_bytes_unref);
      self->inflating = receive_raw (self, cancellable, error);
      if (self->inflating == NULL)
        return NULL;
      stream->next_in = g_bytes_get_data (self->inflating, NULL);
      stream->avail_in = g_bytes_get_size (self->inflating);
    }
  return NULL;
}

static GBytes *
link_receive (DfsLink *link, GCancellable *cancellable, GError **error)
{
  StreamLink *self = (StreamLink *) link;
  return (self->compressed ? receive_inflated : receive_raw) (self, cancellable, error);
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
  if (!ended && self->has_sent)
    await_exit (self);
  g_clear_pointer (&self->pipes, dfs_pipes_release);
  g_clear_pointer (&self->inflating, g_bytes_unref);
  deflateEnd (&self->deflater);
  inflateEnd (&self->inflater);
}

static gboolean
start (StreamLink *self, DfsRemote *remote, const char *script, GCancellable *cancellable,
       GError **error)
{
  DfsTransport *transport = dfs_remote_get_transport (remote);
  if (!dfs_gate_begin_use (dfs_remote_get_gate (remote), &self->use, cancellable, error))
    return FALSE;
  self->pipes = transport->kind->open (transport, LOADER, DFS_OPEN_PLAIN, cancellable, error);
  if (self->pipes == NULL)
    return FALSE;
  g_autofree char *encoded = g_base64_encode ((const guchar *) script, strlen (script));
  g_autofree char *line = g_strconcat (encoded, "\n", NULL);
  DfsExchange load = { line, strlen (line), .expected_size = BULK_BYTES, .max_size = G_MAXSIZE };
  g_autoptr (GBytes) nothing = dfs_pipes_exchange (self->pipes, &load, cancellable, error);
  return nothing != NULL;
}

DfsLink *
dfs_stream_link_open (DfsSandbox *sandbox, const char *script, gboolean compressed,
                      GCancellable *cancellable, GError **error)
{
  DfsRemote *remote = dfs_sandbox_get_remote (sandbox);
  StreamLink *self = g_new (StreamLink, 1);
  *self = (StreamLink){ { link_send, link_end_input, link_receive, link_close },
                        .use = DFS_NO_USE,
                        .stats = &dfs_remote_get_transport (remote)->provider->stats,
                        .compressed = compressed,
                        .level = Z_BEST_SPEED };
  if (compressed)
    {
      deflateInit2 (&self->deflater, self->level, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY);
      inflateInit2 (&self->inflater, GZIP_WINDOW);
    }
  if (start (self, remote, script, cancellable, error))
    return &self->parent;
  link_close (&self->parent, FALSE);
  return NULL;
}
