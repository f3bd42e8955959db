#include "shell/compression.h"

#include <libdeflate.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum
{
  MEMBER_BYTES = 1024 * 1024,
  PIECE_BYTES = 256 * 1024,
  GZIP_WINDOW = MAX_WBITS + 16,
  GZIP_TRAILER_BYTES = 8,
  GZIP_QUICK = 1,
  GZIP_THOROUGH = 6,
  ZSTD_QUICK = 3,
  ZSTD_THOROUGH = 5,
  ZSTD_MAX_WINDOW_LOG = 23, /* what a sandbox can make us allocate */
  SAMPLE_BYTES = 2048,
  SAMPLES = 4,
};

static const struct
{
  const char *program;
  const char *command;
} formats[] = {
  [DFS_COMPRESSION_NONE] = { "", "cat" },
  [DFS_COMPRESSION_GZIP] = { "gzip", "gzip -1" },
  [DFS_COMPRESSION_ZSTD] = { "zstd", "zstd -3" },
};

const char *
dfs_compression_get_program (DfsCompression format)
{
  return formats[format].program;
}

const char *
dfs_compression_get_command (DfsCompression format)
{
  return formats[format].command;
}

struct DfsCompressor
{
  ZSTD_CCtx *zstd; /* NULL for gzip, which has the rest */
  struct libdeflate_compressor *gzip;
  GByteArray *block;
  guint members;
};

DfsCompressor *
dfs_compressor_new (DfsCompression format, gboolean thorough)
{
  DfsCompressor *self = g_new0 (DfsCompressor, 1);
  self->block = g_byte_array_new ();
  if (format == DFS_COMPRESSION_GZIP)
    self->gzip = libdeflate_alloc_compressor (thorough ? GZIP_THOROUGH : GZIP_QUICK);
  else
    {
      self->zstd = ZSTD_createCCtx ();
      ZSTD_CCtx_setParameter (self->zstd, ZSTD_c_compressionLevel,
                              thorough ? ZSTD_THOROUGH : ZSTD_QUICK);
      ZSTD_CCtx_setParameter (self->zstd, ZSTD_c_checksumFlag, TRUE);
    }
  return self;
}

void
dfs_compressor_free (DfsCompressor *self)
{
  ZSTD_freeCCtx (self->zstd);
  libdeflate_free_compressor (self->gzip);
  g_byte_array_unref (self->block);
  g_free (self);
}

static void
add_member (DfsCompressor *self, GByteArray *out)
{
  guint start = out->len;
  gsize room = libdeflate_gzip_compress_bound (self->gzip, self->block->len);
  g_byte_array_set_size (out, start + room);
  gsize size = libdeflate_gzip_compress (self->gzip, self->block->data ?: (const guint8 *) "",
                                         self->block->len, out->data + start, room);
  g_byte_array_set_size (out, start + size);
  g_byte_array_set_size (self->block, 0);
  self->members++;
}

static void
add_gzip (DfsCompressor *self, const void *data, gsize size, DfsFlush flush, GByteArray *out)
{
  g_byte_array_append (self->block, data, size);
  if (self->block->len >= MEMBER_BYTES || (flush != DFS_FLUSH_NONE && self->block->len > 0)
      || (flush == DFS_FLUSH_END && self->members == 0))
    add_member (self, out);
}

static void
add_zstd (DfsCompressor *self, const void *data, gsize size, DfsFlush flush, GByteArray *out)
{
  static const ZSTD_EndDirective directives[] = {
    [DFS_FLUSH_NONE] = ZSTD_e_continue, [DFS_FLUSH_ALL] = ZSTD_e_flush, [DFS_FLUSH_END] = ZSTD_e_end
  };
  ZSTD_inBuffer input = { data ?: "", size, 0 };
  gsize left;
  do
    {
      guint start = out->len;
      g_byte_array_set_size (out, start + ZSTD_CStreamOutSize ());
      ZSTD_outBuffer output = { out->data, out->len, start };
      left = ZSTD_compressStream2 (self->zstd, &output, &input, directives[flush]);
      if (ZSTD_isError (left))
        g_error ("zstd: %s", ZSTD_getErrorName (left)); /* it is out of memory */
      g_byte_array_set_size (out, output.pos);
    }
  while (input.pos < input.size || (flush != DFS_FLUSH_NONE && left > 0));
}

void
dfs_compressor_add (DfsCompressor *self, const void *data, gsize size, DfsFlush flush,
                    GByteArray *out)
{
  (self->zstd != NULL ? add_zstd : add_gzip) (self, data, size, flush, out);
}

gboolean
dfs_compressor_has_parts (DfsCompressor *self)
{
  return self->members > 1;
}

/* libdeflate cannot read a stream, so gzip is zlib's here. */
struct DfsDecompressor
{
  ZSTD_DCtx *zstd; /* NULL for gzip */
  z_stream gzip;
  GBytes *input; /* nullable */
  ZSTD_inBuffer unread;
};

DfsDecompressor *
dfs_decompressor_new (DfsCompression format)
{
  DfsDecompressor *self = g_new0 (DfsDecompressor, 1);
  self->unread.src = "";
  if (format == DFS_COMPRESSION_GZIP)
    inflateInit2 (&self->gzip, GZIP_WINDOW);
  else
    {
      self->zstd = ZSTD_createDCtx ();
      ZSTD_DCtx_setParameter (self->zstd, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_LOG);
    }
  return self;
}

void
dfs_decompressor_free (DfsDecompressor *self)
{
  ZSTD_freeDCtx (self->zstd);
  inflateEnd (&self->gzip);
  g_clear_pointer (&self->input, g_bytes_unref);
  g_free (self);
}

void
dfs_decompressor_feed (DfsDecompressor *self, GBytes *input)
{
  g_clear_pointer (&self->input, g_bytes_unref);
  self->input = input;
  self->unread =
      (ZSTD_inBuffer){ g_bytes_get_data (input, NULL) ?: "", g_bytes_get_size (input), 0 };
}

static gboolean
inflate_some (z_stream *stream, ZSTD_outBuffer *output, ZSTD_inBuffer *input)
{
  stream->next_in = (const guint8 *) input->src + input->pos;
  stream->avail_in = input->size - input->pos;
  stream->next_out = output->dst;
  stream->avail_out = output->size;
  int status = inflate (stream, Z_NO_FLUSH);
  input->pos = input->size - stream->avail_in;
  output->pos = output->size - stream->avail_out;
  return status == Z_OK || status == Z_BUF_ERROR || status == Z_STREAM_END;
}

GBytes *
dfs_decompressor_read (DfsDecompressor *self)
{
  g_autofree void *buffer = g_malloc (PIECE_BYTES);
  ZSTD_outBuffer output = { buffer, PIECE_BYTES, 0 };
  gboolean ok = self->zstd != NULL
                    ? !ZSTD_isError (ZSTD_decompressStream (self->zstd, &output, &self->unread))
                    : inflate_some (&self->gzip, &output, &self->unread);
  if (!ok || (output.pos == 0 && self->unread.pos < self->unread.size))
    return NULL;
  return g_bytes_new_take (g_steal_pointer (&buffer), output.pos);
}

GByteArray *
dfs_gzip (const void *data, gsize size)
{
  g_autoptr (DfsCompressor) compressor = dfs_compressor_new (DFS_COMPRESSION_GZIP, FALSE);
  GByteArray *out = g_byte_array_new ();
  dfs_compressor_add (compressor, data, size, DFS_FLUSH_END, out);
  return out;
}

/* The trailer has the size. With room for one more byte, a caller can add a NUL. */
static GByteArray *
gunzip (const guint8 *data, gsize size, gsize max_size, gboolean *out_too_long)
{
  guint32 stated = 0;
  if (size < GZIP_TRAILER_BYTES)
    return NULL;
  memcpy (&stated, data + size - sizeof stated, sizeof stated);
  stated = GUINT32_FROM_LE (stated);
  gsize room = MIN (stated, max_size);
  g_autoptr (GByteArray) out = g_byte_array_sized_new (room + 1);
  struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor ();
  gsize made = 0;
  enum libdeflate_result result =
      libdeflate_gzip_decompress (decompressor, data, size, out->data, room, &made);
  libdeflate_free_decompressor (decompressor);
  *out_too_long = result == LIBDEFLATE_INSUFFICIENT_SPACE && stated > max_size;
  return result == LIBDEFLATE_SUCCESS ? g_byte_array_set_size (g_steal_pointer (&out), made) : NULL;
}

static GByteArray *
unzstd (const guint8 *data, gsize size, gsize max_size, gboolean *out_too_long)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();
  ZSTD_DCtx *context = ZSTD_createDCtx ();
  ZSTD_DCtx_setParameter (context, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_LOG);
  ZSTD_inBuffer input = { data, size, 0 };
  ZSTD_outBuffer output = { 0 };
  gsize status;
  do
    {
      g_byte_array_set_size (out, MIN (MAX (output.pos, 2 * size) * 2 + 64, max_size + 1));
      output = (ZSTD_outBuffer){ out->data, out->len, output.pos };
      status = ZSTD_decompressStream (context, &output, &input);
    }
  while (status != 0 && !ZSTD_isError (status) && output.pos == output.size
         && output.pos <= max_size);
  ZSTD_freeDCtx (context);
  *out_too_long = output.pos > max_size;
  return status == 0 && !*out_too_long ? g_byte_array_set_size (g_steal_pointer (&out), output.pos)
                                       : NULL;
}

GByteArray *
dfs_decompress (DfsCompression format, const void *data, gsize size, gsize max_size,
                gboolean *out_too_long)
{
  *out_too_long = FALSE;
  return (format == DFS_COMPRESSION_ZSTD ? unzstd : gunzip) (data, size, max_size, out_too_long);
}

gboolean
dfs_data_compresses (const void *data, gsize size)
{
  guint8 sample[SAMPLES * SAMPLE_BYTES];
  if (size <= sizeof sample)
    return TRUE;
  for (gsize i = 0; i < SAMPLES; i++)
    memcpy (sample + i * SAMPLE_BYTES, (const char *) data + i * (size / SAMPLES), SAMPLE_BYTES);
  g_autoptr (GByteArray) packed = dfs_gzip (sample, sizeof sample);
  return packed->len < sizeof sample * 9 / 10;
}
