/* The frame around every script's output, and the base64 and compression within. */
#include "shell/transport/frame.h"
#include "fuzz.h"

#define MARK "MARK"

enum
{
  MAX_BYTES = 4096
};

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) output = g_bytes_new (data, size);
  DfsFrame frame;
  if (!dfs_frame_parse (output, MARK, &frame) || frame.kind != DFS_FRAME_TEXT)
    return 0;

  /* A hostile sandbox gets its checksums right. */
  g_autofree char *md5 =
      g_compute_checksum_for_data (G_CHECKSUM_MD5, (const guchar *) frame.text, frame.length);
  g_strlcpy (frame.md5, md5, sizeof frame.md5);
  for (int form = 0; form < 6; form++)
    {
      g_autoptr (GError) error = NULL;
      frame.kind = form < 3 ? DFS_FRAME_TEXT : DFS_FRAME_FILE;
      g_autoptr (GBytes) reply =
          dfs_frame_decode (&frame, frame.text, MARK, form % 3, MAX_BYTES, &error);
      fuzz_check_outcome (reply != NULL, error);
      g_assert_true (reply == NULL || g_bytes_get_size (reply) <= MAX_BYTES);
    }
  return 0;
}
