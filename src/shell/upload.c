#include "shell/upload.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/thread.h"
#include "base/wait.h"
#include "shell/codec.h"
#include "shell/frame.h"

#include "shell/upload.sh.h"

enum
{
  SAMPLE_BYTES = 256 * 1024, /* held back to judge whether the data compresses */
  SMALL_BYTES = 512,
  NATIVE_PIECE_BYTES = 1024 * 1024,
  BYTES_UNDER_WAY = 6 * 1024 * 1024,
  MAX_UNDER_WAY = 12,
  PIECE_MARGIN = 256,
  PIECE_ATTEMPTS = 3,
  GZIP_LEVEL = 3,
};

struct DfsUpload
{
  DfsRemote *remote;
  DfsProbe *probe;
  GCancellable *cancellable;
  char *name;
  char *prelude; /* of each piece's command */
  gboolean native;
  gsize piece_size;

  GByteArray *sample; /* NULL once the encoding is chosen */
  z_stream gzip;
  GChecksum *md5; /* if it is not compressed */
  GByteArray *piece;
  guint count;
  gboolean finished;

  GMutex lock; /* guards the rest */
  GCond changed;
  guint under_way;
  GError *failure;
};

typedef struct
{
  DfsUpload *upload;
  guint number;
  GBytes *data;
} Piece;

static char *
build_prelude (DfsProbe *probe)
{
  g_autoptr (GString) code = g_string_new ("set --");
  dfs_shell_append (code, probe->scratch);
  GString *prelude = g_string_new ("export LC_ALL=C\n");
  if (dfs_text_is_plain (code->str))
    g_string_append (prelude, code->str);
  else
    dfs_text_append_packed (prelude, code->str, FALSE);
  g_string_append (prelude, "\numask 77;[ -d \"$1\" ]||mkdir -p \"$1\"\n");
  return g_string_free (prelude, FALSE);
}

DfsUpload *
dfs_upload_new (DfsRemote *remote, DfsProbe *probe, GCancellable *cancellable)
{
  DfsProvider *provider = dfs_gate_get_provider (dfs_remote_get_gate (remote));
  g_autofree char *id = dfs_random_id (16);
  DfsUpload *self = g_new0 (DfsUpload, 1);
  self->remote = dfs_remote_ref (remote);
  self->probe = dfs_probe_ref (probe);
  g_set_object (&self->cancellable, cancellable);
  self->name = g_strconcat ("u.", id, NULL);
  self->prelude = build_prelude (probe);
  self->native = (provider->capabilities & DFS_CAN_TRANSFER) != 0;
  gsize fixed = strlen (self->prelude) + PIECE_MARGIN;
  self->piece_size = self->native ? NATIVE_PIECE_BYTES
                                  : (MAX (provider->command_bytes, 2 * fixed) - fixed) / 4 * 3;
  self->sample = g_byte_array_new ();
  self->piece = g_byte_array_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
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
  deflateEnd (&self->gzip);
  g_clear_pointer (&self->md5, g_checksum_free);
  g_clear_pointer (&self->sample, g_byte_array_unref);
  g_byte_array_unref (self->piece);
  g_clear_error (&self->failure);
  g_clear_object (&self->cancellable);
  dfs_probe_unref (self->probe);
  dfs_remote_unref (self->remote);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
  g_free (self->prelude);
  g_free (self->name);
  g_free (self);
}

static gboolean
send_by_command (DfsUpload *self, const char *file, GBytes *data, GError **error)
{
  g_autoptr (GString) command = g_string_new (self->prelude);
  g_string_append (command, "{ ");
  dfs_text_append_printer (command, g_bytes_get_data (data, NULL), g_bytes_get_size (data));
  g_string_append_printf (command, " >\"$1/%s\";} 2>&1&&printf '\\n%s done'", file, self->name);

  for (guint attempt = 0; attempt < PIECE_ATTEMPTS; attempt++)
    {
      DfsDelivery delivery = { .priority = DFS_PRIORITY_BULK };
      g_autoptr (GBytes) output = dfs_gate_exec (dfs_remote_get_gate (self->remote), command->str,
                                                 FALSE, &delivery, self->cancellable, error);
      if (output == NULL)
        return FALSE;
      gsize size;
      if (dfs_frame_find (output, self->name, &size) != NULL)
        return TRUE;

      const char *start = g_bytes_get_data (output, &size);
      g_autofree char *text = g_strndup (size > 0 ? start : "", MIN (size, 4096));
      int number = dfs_errno_from_text (text, ENOENT);
      /* A scratch directory that has just been wiped is made again. */
      if (number != ENOENT)
        return dfs_fail_errno (error, number, "Writing to the sandbox's scratch space %s",
                               self->probe->scratch);
    }
  return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The sandbox does not confirm an upload");
}

static void
send_piece (gpointer data)
{
  g_autofree Piece *piece = data;
  g_autoptr (GBytes) bytes = piece->data;
  DfsUpload *self = piece->upload;
  g_autofree char *file = g_strdup_printf ("%s.%08u", self->name, piece->number);
  g_autoptr (GError) failure = NULL;
  if (self->native)
    {
      g_autofree char *path = g_build_filename (self->probe->scratch, file, NULL);
      DfsDelivery delivery = { .priority = DFS_PRIORITY_BULK };
      dfs_gate_upload (dfs_remote_get_gate (self->remote), path, bytes, &delivery,
                       self->cancellable, &failure);
    }
  else
    send_by_command (self, file, bytes, &failure);

  DFS_LOCK (&self->lock);
  if (self->failure == NULL)
    self->failure = g_steal_pointer (&failure);
  self->under_way--;
  g_cond_broadcast (&self->changed);
}

static gboolean
dispatch_piece (DfsUpload *self, GError **error)
{
  guint limit = CLAMP (BYTES_UNDER_WAY / self->piece_size, 2, MAX_UNDER_WAY);
  if (!wait_for_pieces (self, limit - 1, error))
    return FALSE;
  Piece *piece = g_new (Piece, 1);
  *piece = (Piece){ self, self->count++, g_byte_array_free_to_bytes (self->piece) };
  self->piece = g_byte_array_new ();
  g_mutex_lock (&self->lock);
  self->under_way++;
  g_mutex_unlock (&self->lock);
  if (!dfs_spawn (send_piece, piece, NULL))
    send_piece (piece);
  return TRUE;
}

static gboolean
add_encoded (DfsUpload *self, const guint8 *data, gsize size, GError **error)
{
  while (size > 0)
    {
      if (self->piece->len == self->piece_size && !dispatch_piece (self, error))
        return FALSE;
      gsize part = MIN (size, self->piece_size - self->piece->len);
      g_byte_array_append (self->piece, data, part);
      data += part;
      size -= part;
    }
  return TRUE;
}

static gboolean
encode (DfsUpload *self, const guint8 *data, gsize size, int flush, GError **error)
{
  if (self->md5 != NULL)
    {
      g_checksum_update (self->md5, data, (gssize) size);
      return add_encoded (self, data, size, error);
    }

  self->gzip.next_in = data;
  self->gzip.avail_in = size;
  do
    {
      guint8 buffer[32768];
      self->gzip.next_out = buffer;
      self->gzip.avail_out = sizeof buffer;
      deflate (&self->gzip, flush);
      if (!add_encoded (self, buffer, sizeof buffer - self->gzip.avail_out, error))
        return FALSE;
    }
  while (self->gzip.avail_out == 0);
  return TRUE;
}

static gboolean
choose_encoding (DfsUpload *self, GError **error)
{
  g_autoptr (GByteArray) sample = g_steal_pointer (&self->sample);
  if (sample->len > SMALL_BYTES && dfs_remote_compresses (self->remote, self->probe)
      && dfs_data_compresses (sample->data, sample->len))
    deflateInit2 (&self->gzip, GZIP_LEVEL, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  else
    self->md5 = g_checksum_new (G_CHECKSUM_MD5);
  return encode (self, sample->data, sample->len, Z_NO_FLUSH, error);
}

gboolean
dfs_upload_write (DfsUpload *self, const void *data, gsize size, GError **error)
{
  if (self->sample == NULL)
    return encode (self, data, size, Z_NO_FLUSH, error);
  g_byte_array_append (self->sample, data, size);
  return self->sample->len < SAMPLE_BYTES || choose_encoding (self, error);
}

char *
dfs_upload_finish (DfsUpload *self, gsize room, GError **error)
{
  if ((self->sample != NULL && !choose_encoding (self, error))
      || !encode (self, NULL, 0, Z_FINISH, error))
    return NULL;
  gboolean fits = sizeof upload_sh + PIECE_MARGIN + (gsize) self->piece->len / 3 * 4 <= room;
  if ((!fits && self->piece->len > 0 && !dispatch_piece (self, error))
      || !wait_for_pieces (self, 0, error))
    return NULL;

  GString *text = g_string_new (upload_sh);
  g_string_append_printf (text, "dfs_upload=%s dfs_count=%u dfs_md5=%s\ndfs_last_piece() { ",
                          self->name, self->count,
                          self->md5 != NULL ? g_checksum_get_string (self->md5) : "");
  dfs_text_append_printer (text, self->piece->data, self->piece->len);
  g_string_append (text, ";}\n");
  self->finished = TRUE;
  return g_string_free (text, FALSE);
}
