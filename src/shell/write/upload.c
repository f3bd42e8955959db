#include "shell/write/upload.h"

#include "base/thread.h"
#include "base/wait.h"
#include "shell/codec.h"

#include "shell/write/join-checked.sh.h"
#include "shell/write/join-exact.sh.h"

enum
{
  SAMPLE_BYTES = 256 * 1024, /* held back to judge whether the data compresses */
  SMALL_BYTES = 512,
  COPY_BYTES = 256 * 1024,
  BYTES_UNDER_WAY = 6 * 1024 * 1024,
  MAX_UNDER_WAY = 12,
  EARLY_PIECE_BYTES = 512 * 1024,
  TEXT_MARGIN = 256,
};

struct DfsUpload
{
  DfsRemote *remote;
  DfsTransport *transport;
  DfsProbe *probe;
  GCancellable *cancellable;
  char *name;
  gsize piece_size;

  GByteArray *sample; /* NULL once the encoding is chosen */
  DfsCompression compression;
  DfsCompressor *compressor; /* nullable */
  GByteArray *packed;        /* its latest output */
  guint64 size;              /* before compression */
  GChecksum *md5;            /* if neither the compression nor the transport guards the data */
  GByteArray *piece;
  guint count;
  guint64 dispatched; /* bytes */
  gboolean finished;

  GMutex lock; /* guards the rest */
  GCond changed;
  guint under_way;
  gboolean hurried;
  gboolean uncertain; /* an attempt with no answer may still be writing */
  GError *failure;
  GByteArray *spare; /* of a piece that was sent: new memory costs a fault for each page */
};

typedef struct
{
  DfsUpload *upload;
  GByteArray *buffer; /* NULL if the data is mapped */
  DfsPiece piece;
} Task;

DfsUpload *
dfs_upload_new (DfsRemote *remote, DfsProbe *probe, GCancellable *cancellable)
{
  g_autofree char *id = dfs_random_id (16);
  DfsUpload *self = g_new0 (DfsUpload, 1);
  self->remote = dfs_remote_ref (remote);
  self->probe = dfs_probe_ref (probe);
  g_set_object (&self->cancellable, cancellable);
  self->name = g_strconcat ("u.", id, NULL);
  self->transport = dfs_remote_get_transport (remote);
  self->piece_size = self->transport->kind->piece_room (self->transport, probe);
  self->sample = g_byte_array_new ();
  self->piece = g_byte_array_new ();
  self->packed = g_byte_array_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

void
dfs_upload_set_name (DfsUpload *self, const char *name)
{
  g_free (self->name);
  self->name = g_strdup (name);
}

/* Each piece ends by itself, when cancelled or at the gate's deadline. */
static gboolean
wait_for_pieces (DfsUpload *self, guint at_most, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->under_way > at_most)
    g_cond_wait (&self->changed, &self->lock);
  if (self->failure != NULL)
    g_propagate_error (error, g_error_copy (self->failure));
  return self->failure == NULL;
}

void
dfs_upload_free (DfsUpload *self)
{
  wait_for_pieces (self, 0, NULL);
  if (self->count > 0 && !self->finished)
    {
      g_autofree char *prefix = g_build_filename (self->probe->scratch, self->name, NULL);
      dfs_remote_remove_later (self->remote, prefix);
    }
  g_clear_pointer (&self->compressor, dfs_compressor_free);
  g_byte_array_unref (self->packed);
  g_clear_pointer (&self->md5, g_checksum_free);
  g_clear_pointer (&self->sample, g_byte_array_unref);
  g_byte_array_unref (self->piece);
  g_clear_pointer (&self->spare, g_byte_array_unref);
  g_clear_error (&self->failure);
  g_clear_object (&self->cancellable);
  dfs_probe_unref (self->probe);
  dfs_remote_unref (self->remote);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self->name);
  g_free (self);
}

static void
send_piece (gpointer data)
{
  g_autofree Task *task = data;
  DfsUpload *self = task->upload;
  g_autoptr (GError) failure = NULL;
  self->transport->kind->put (self->transport, &task->piece, self->cancellable, &failure);
  g_bytes_unref (task->piece.data);

  DFS_LOCK (&self->lock);
  if (task->buffer != NULL)
    {
      g_clear_pointer (&self->spare, g_byte_array_unref);
      self->spare = g_byte_array_set_size (task->buffer, 0);
    }
  self->uncertain |= task->piece.delivery.uncertain;
  if (self->failure == NULL)
    self->failure = g_steal_pointer (&failure);
  self->under_way--;
  g_cond_broadcast (&self->changed);
}

/* On a stream, a second piece fills the link while the first waits for its reply. */
static guint
most_under_way (const DfsUpload *self)
{
  if (self->transport->kind->exact)
    return self->compressor != NULL ? 2 : 1;
  return CLAMP (BYTES_UNDER_WAY / self->piece_size, 2, MAX_UNDER_WAY);
}

static gboolean
wait_for_room (DfsUpload *self, GError **error)
{
  return wait_for_pieces (self, most_under_way (self) - 1, error);
}

/* Takes @data and @buffer. */
static void
dispatch (DfsUpload *self, GBytes *data, GByteArray *buffer)
{
  Task *task = g_new (Task, 1);
  *task = (Task){ self,
                  buffer,
                  { self->probe,
                    self->name,
                    self->count++,
                    self->dispatched,
                    data,
                    self->compressor != NULL,
                    { .priority = DFS_PRIORITY_BULK } } };
  self->dispatched += g_bytes_get_size (data);
  g_mutex_lock (&self->lock);
  if (buffer != NULL)
    self->piece = g_steal_pointer (&self->spare) ?: g_byte_array_sized_new (self->piece_size);
  self->under_way++;
  g_mutex_unlock (&self->lock);
  if (!dfs_run_in_thread (send_piece, task, NULL))
    send_piece (task);
}

static gboolean
dispatch_piece (DfsUpload *self, GError **error)
{
  if (!wait_for_room (self, error))
    return FALSE;
  dispatch (self, g_bytes_new_static (self->piece->data, self->piece->len), self->piece);
  return TRUE;
}

/* Compressing takes about as long as sending, so the link must not wait for a full piece. */
static gboolean
piece_is_due (DfsUpload *self)
{
  if (self->piece->len == self->piece_size)
    return TRUE;
  if (self->compressor == NULL || !self->transport->kind->exact
      || self->piece->len < EARLY_PIECE_BYTES)
    return FALSE;
  DFS_LOCK (&self->lock);
  return self->under_way < most_under_way (self);
}

static gboolean
add_encoded (DfsUpload *self, const guint8 *data, gsize size, GError **error)
{
  while (size > 0)
    {
      if (piece_is_due (self) && !dispatch_piece (self, error))
        return FALSE;
      gsize part = MIN (size, self->piece_size - self->piece->len);
      g_byte_array_append (self->piece, data, part);
      data += part;
      size -= part;
    }
  return TRUE;
}

static gboolean
encode (DfsUpload *self, const guint8 *data, gsize size, DfsFlush flush, GError **error)
{
  self->size += size;
  if (self->md5 != NULL)
    g_checksum_update (self->md5, data, (gssize) size);
  if (self->compressor == NULL)
    return add_encoded (self, data, size, error);
  dfs_compressor_add (self->compressor, data, size, flush, g_byte_array_set_size (self->packed, 0));
  return add_encoded (self, self->packed->data, self->packed->len, error);
}

/* Where requests have a quota and carry little each, the time to compress better is well spent. */
static gboolean
choose_encoding (DfsUpload *self, GError **error)
{
  g_autoptr (GByteArray) sample = g_steal_pointer (&self->sample);
  const DfsProvider *provider = self->transport->provider;
  DfsCompression format = dfs_remote_get_compression (self->remote, self->probe);
  if (format != DFS_COMPRESSION_NONE && sample->len > SMALL_BYTES
      && dfs_data_compresses (sample->data, sample->len))
    {
      self->compression = format;
      self->compressor =
          dfs_compressor_new (format, provider->requests_per_minute != 0
                                          && (provider->capabilities & DFS_CAN_TRANSFER) == 0);
    }
  else if (!self->transport->kind->exact)
    self->md5 = g_checksum_new (G_CHECKSUM_MD5);
  return encode (self, sample->data, sample->len, DFS_FLUSH_NONE, error);
}

void
dfs_upload_send_when_idle (DfsUpload *self)
{
  if (!self->transport->kind->exact || self->piece->len < EARLY_PIECE_BYTES / 4)
    return;
  g_mutex_lock (&self->lock);
  while (self->under_way >= most_under_way (self) && !self->hurried)
    g_cond_wait (&self->changed, &self->lock);
  gboolean is_idle = self->under_way < most_under_way (self);
  g_mutex_unlock (&self->lock);
  if (is_idle)
    dispatch_piece (self, NULL);
}

void
dfs_upload_stop_waiting (DfsUpload *self)
{
  DFS_LOCK (&self->lock);
  self->hurried = TRUE;
  g_cond_broadcast (&self->changed);
}

gboolean
dfs_upload_write (DfsUpload *self, const void *data, gsize size, GError **error)
{
  if (self->sample == NULL)
    return encode (self, data, size, DFS_FLUSH_NONE, error);
  g_byte_array_append (self->sample, data, size);
  return self->sample->len < SAMPLE_BYTES || choose_encoding (self, error);
}

/* With no network between, copying is most of the cost. Only the kernel reads the mapping, so a
 * file that is cut short raises no SIGBUS. */
static GBytes *
map_if_worthwhile (DfsUpload *self, const DfsExtent *extent)
{
  if (extent->length <= DFS_MAX_SHARED_EXTENT_BYTES || !self->transport->kind->exact
      || self->transport->provider->distant)
    return NULL;
  g_autoptr (GMappedFile) file = g_mapped_file_new_from_fd (extent->fd, FALSE, NULL);
  if (file == NULL || g_mapped_file_get_length (file) < extent->position + extent->length)
    return NULL;
  g_autoptr (GBytes) whole = g_mapped_file_get_bytes (file);
  return g_bytes_new_from_bytes (whole, extent->position, extent->length);
}

gboolean
dfs_upload_write_extent (DfsUpload *self, const DfsExtent *extent, GError **error)
{
  g_autoptr (GBytes) mapped = map_if_worthwhile (self, extent);
  if (mapped != NULL)
    {
      if ((self->sample != NULL && !choose_encoding (self, error))
          || (self->piece->len > 0 && !dispatch_piece (self, error))
          || !wait_for_room (self, error))
        return FALSE;
      dispatch (self, g_steal_pointer (&mapped), NULL);
      return TRUE;
    }
  g_autofree guint8 *buffer = g_malloc (MIN (COPY_BYTES, extent->length));
  for (guint64 done = 0; done < extent->length; done += COPY_BYTES)
    {
      gsize size = MIN (COPY_BYTES, extent->length - done);
      if (!dfs_extent_read (extent, done, buffer, size, error)
          || !dfs_upload_write (self, buffer, size, error))
        return FALSE;
    }
  return TRUE;
}

char *
dfs_upload_finish (DfsUpload *self, gsize room, GError **error)
{
  if ((self->sample != NULL && !choose_encoding (self, error))
      || !encode (self, NULL, 0, DFS_FLUSH_END, error))
    return NULL;
  const DfsTransportKind *kind = self->transport->kind;
  const char *join = kind->exact ? join_exact_sh : join_checked_sh;
  gsize fixed = strlen (join) + TEXT_MARGIN;
  g_autoptr (GString) last = g_string_new (NULL);
  if (self->piece->len > 0
      && !kind->append_data (last, self->piece->data, self->piece->len, room - MIN (room, fixed))
      && !dispatch_piece (self, error))
    return NULL;
  if (!wait_for_pieces (self, 0, error))
    return NULL;

  self->finished = TRUE;
  g_autofree char *proof =
      kind->exact ? g_strdup_printf ("%" G_GUINT64_FORMAT "%s", self->dispatched,
                                     self->uncertain ? "?" : "")
                  : g_strdup (self->md5 != NULL ? g_checksum_get_string (self->md5) : "");
  g_autofree char *size = self->compressor != NULL && dfs_compressor_has_parts (self->compressor)
                              ? g_strdup_printf ("%" G_GUINT64_FORMAT, self->size)
                              : NULL;
  return g_strdup_printf ("%sdfs_expect %s %u '%s' '%s' %s\ndfs_last_piece() { %s;}\n", join,
                          self->name, self->count, dfs_compression_get_program (self->compression),
                          proof, size ?: "", last->len > 0 ? last->str : ":");
}
