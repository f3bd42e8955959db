/* What is compressed comes back, and what a sandbox sends is bounded. */
#include "shell/compression.h"

enum
{
  TEXT_BYTES = 300000,
};

static GByteArray *
compress (DfsCompression format, const char *text)
{
  g_autoptr (DfsCompressor) compressor = dfs_compressor_new (format, FALSE);
  GByteArray *packed = g_byte_array_new ();
  dfs_compressor_add (compressor, text, strlen (text), DFS_FLUSH_NONE, packed);
  dfs_compressor_add (compressor, NULL, 0, DFS_FLUSH_END, packed);
  return packed;
}

static void
test_format (gconstpointer data)
{
  DfsCompression format = GPOINTER_TO_INT (data);
  gboolean too_long;
  for (gsize size = 0; size <= TEXT_BYTES; size = size * 100 + 30)
    {
      g_autofree char *text = g_strnfill (size, 'x');
      g_autoptr (GByteArray) packed = compress (format, text);
      g_autoptr (GByteArray) back =
          dfs_decompress (format, packed->data, packed->len, size, &too_long);
      g_assert_nonnull (back);
      g_assert_cmpmem (back->data, back->len, text, size);

      for (gsize cut = 0; cut < packed->len; cut++)
        g_assert_null (dfs_decompress (format, packed->data, cut, TEXT_BYTES, &too_long));
      if (size == 0)
        continue;
      g_assert_null (dfs_decompress (format, packed->data, packed->len, size - 1, &too_long));
      g_assert_true (too_long);
      packed->data[packed->len - (format == DFS_COMPRESSION_GZIP ? 5 : 1)] ^= 1; /* the checksum */
      g_assert_null (dfs_decompress (format, packed->data, packed->len, size, &too_long));
      g_assert_false (too_long);
    }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_data_func ("/compression/gzip", GINT_TO_POINTER (DFS_COMPRESSION_GZIP), test_format);
  g_test_add_data_func ("/compression/zstd", GINT_TO_POINTER (DFS_COMPRESSION_ZSTD), test_format);
  return g_test_run ();
}
