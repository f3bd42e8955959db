#include "shell/transport/frame.h"

#include "shell/codec.h"

enum
{
  MAX_HEADER_BYTES = 80,
};

const char *
dfs_frame_find (GBytes *output, const char *mark, gsize *out_size)
{
  gsize size;
  const char *data = g_bytes_get_data (output, &size);
  g_autofree char *needle = g_strconcat ("\n", mark, " ", NULL);
  const char *found = size > 0 ? memmem (data, size, needle, strlen (needle)) : NULL;
  if (found == NULL)
    return NULL;
  found += strlen (needle);
  *out_size = size - (found - data);
  return found;
}

gboolean
dfs_frame_holds_text (const DfsFrame *frame)
{
  return frame->kind == DFS_FRAME_TEXT || frame->kind == DFS_FRAME_TWICE;
}

gboolean
dfs_frame_parse (GBytes *output, const char *mark, DfsFrame *out_frame)
{
  static const char *const kinds[] = { "text", "pages", "file", "full", "twice" };
  gsize size;
  const char *start = dfs_frame_find (output, mark, &size);
  const char *end = start != NULL ? memchr (start, '\n', MIN (size, MAX_HEADER_BYTES)) : NULL;
  if (end == NULL)
    return FALSE;

  g_autofree char *header = g_strndup (start, end - start);
  g_auto (GStrv) words = g_strsplit (header, " ", -1);
  guint64 length;
  guint64 pid;
  if (g_strv_length (words) != 4
      || !g_ascii_string_to_unsigned (words[1], 10, 0, G_MAXINT, &length, NULL)
      || !g_ascii_string_to_unsigned (words[3], 10, 0, G_MAXINT, &pid, NULL))
    return FALSE;

  *out_frame = (DfsFrame){ .length = length, .pid = pid, .text = end + 1 };
  g_strlcpy (out_frame->md5, words[2], sizeof out_frame->md5);
  for (gsize kind = 0; kind < G_N_ELEMENTS (kinds); kind++)
    if (g_str_equal (words[0], kinds[kind]))
      {
        out_frame->kind = kind;
        return !dfs_frame_holds_text (out_frame) || length <= size - (end + 1 - start);
      }
  return FALSE;
}

static GByteArray *
decode_base64 (const char *text, gsize length)
{
  GByteArray *out = g_byte_array_set_size (g_byte_array_new (), length / 4 * 3 + 3);
  int state = 0;
  guint save = 0;
  return g_byte_array_set_size (out, g_base64_decode_step (text, length, out->data, &state, &save));
}

static GBytes *
fail_damaged (GError **error)
{
  dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A reply fails its checksum");
  return NULL;
}

/* Returns the length of the content, or 0 if it is damaged. */
static gsize
verify (const DfsFrame *frame, const char *content)
{
  gsize half = frame->length / 2;
  if (half == 0)
    return 0;
  if (frame->kind == DFS_FRAME_TWICE)
    return memcmp (content, content + half, half) == 0 ? half : 0;
  g_autofree char *md5 =
      g_compute_checksum_for_data (G_CHECKSUM_MD5, (const guchar *) content, frame->length);
  return g_str_equal (md5, frame->md5) ? frame->length : 0;
}

GBytes *
dfs_frame_decode (const DfsFrame *frame, const char *content, const char *mark,
                  DfsCompression compression, gsize max_size, GError **error)
{
  gsize length = verify (frame, content);
  if (length == 0)
    return fail_damaged (error);

  g_autoptr (GByteArray) data =
      frame->kind == DFS_FRAME_FILE
          ? g_byte_array_append (g_byte_array_new (), (const guint8 *) content, length)
          : decode_base64 (content, length);

  gsize mark_size = strlen (mark);
  gboolean too_long = compression == DFS_COMPRESSION_NONE && data->len > max_size + mark_size;
  if (compression != DFS_COMPRESSION_NONE)
    {
      g_autoptr (GByteArray) packed = g_steal_pointer (&data);
      data =
          dfs_decompress (compression, packed->data, packed->len, max_size + mark_size, &too_long);
    }
  if (too_long)
    {
      dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A reply exceeds its limit of %zu bytes",
                max_size);
      return NULL;
    }
  if (data == NULL || data->len < mark_size
      || memcmp (data->data + data->len - mark_size, mark, mark_size) != 0)
    return fail_damaged (error);

  gsize size = data->len - mark_size;
  data->data[size] = '\0';
  return g_bytes_new_take (g_byte_array_free (g_steal_pointer (&data), FALSE), size);
}
