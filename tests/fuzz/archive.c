/* The archives that a sandbox sends for cp, pull and diff. */
#include "cli/transfer/reader.h"
#include "fuzz.h"

enum
{
  PIECE_BYTES = 700, /* so that headers are split */
  MAX_FILE_BYTES = 1 << 16,
};

static GBytes *
read_piece (gpointer data, GError **error G_GNUC_UNUSED)
{
  GBytes **rest = data;
  g_autoptr (GBytes) all = *rest;
  gsize size = MIN (g_bytes_get_size (all), PIECE_BYTES);
  *rest = g_bytes_new_from_bytes (all, size, g_bytes_get_size (all) - size);
  return g_bytes_new (g_bytes_get_data (all, NULL), size);
}

static void
check_path (const char *path)
{
  g_autofree char *framed = g_strconcat ("/", path, "/", NULL);
  g_assert_null (strstr (framed, "/../"));
  g_assert_null (strstr (framed, "//"));
}

static gboolean
check_entry (const DfsTreeEntry *entry, DfsTreeReader *reader, gpointer data G_GNUC_UNUSED,
             GError **error)
{
  check_path (entry->path);
  g_assert_cmpuint (entry->mode & ~01777U, ==, 0);
  if (entry->kind == DFS_ENTRY_HARD_LINK)
    check_path (entry->target);
  if (entry->kind != DFS_ENTRY_FILE)
    return TRUE;
  g_autoptr (GBytes) content = dfs_tree_reader_load (reader, MAX_FILE_BYTES, error);
  g_assert_true (content == NULL || g_bytes_get_size (content) == entry->size);
  return content != NULL;
}

/* Gives each block that looks like a tar header its checksum, or no mutation would get past that.
 */
static void
repair_checksums (guint8 *data, gsize size)
{
  for (guint8 *block = data; size - (block - data) >= 512; block += 512)
    {
      if (memcmp (block + 257, "ustar", 5) != 0)
        continue;
      memset (block + 148, ' ', 8);
      guint sum = 0;
      for (gsize i = 0; i < 512; i++)
        sum += block[i];
      g_snprintf ((char *) block + 148, 7, "%06o", sum);
    }
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  guint8 *copy = g_memdup2 (data, size);
  if (size > 0)
    repair_checksums (copy, size);
  g_autoptr (GBytes) rest = g_bytes_new_take (copy, size);
  g_autoptr (GError) error = NULL;
  gboolean ok = dfs_tree_read (read_piece, &rest, check_entry, NULL, &error);
  fuzz_check_outcome (ok, error);
  return 0;
}
