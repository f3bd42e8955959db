#include "cli/mcp/media.h"

enum
{
  MAX_IMAGE_BYTES = 3 << 20, /* in base64 it is under the 5 MB that models take */
  SNIFFED_BYTES = 8000,
  ODD_PART = 10, /* text has at most one such byte in so many */
};

static gboolean
has_at (GBytes *file, gsize offset, const char *magic)
{
  const void *there =
      g_bytes_get_size (file) > 0 ? g_bytes_get_region (file, 1, offset, strlen (magic)) : NULL;
  return there != NULL && memcmp (there, magic, strlen (magic)) == 0;
}

static const char *
image_type (GBytes *file)
{
  if (has_at (file, 0, "\x89PNG\r\n\x1a\n"))
    return "image/png";
  if (has_at (file, 0, "\xff\xd8\xff"))
    return "image/jpeg";
  if (has_at (file, 0, "GIF87a") || has_at (file, 0, "GIF89a"))
    return "image/gif";
  return has_at (file, 0, "RIFF") && has_at (file, strlen ("RIFFsize"), "WEBP") ? "image/webp"
                                                                                : NULL;
}

static gsize
count_odd_bytes (const char *data, gsize size)
{
  gsize count = 0;
  for (gsize i = 0; i < size; i++)
    count += g_ascii_iscntrl (data[i]) && !g_ascii_isspace (data[i]);
  for (const char *at = data; !g_utf8_validate_len (at, data + size - at, &at); at++)
    count += *at != '\0';
  return count;
}

/* A log may have a stray NUL, and old text is not UTF-8. */
gboolean
dfs_media_is_text (GBytes *file)
{
  gsize size = MIN (g_bytes_get_size (file), SNIFFED_BYTES);
  const char *data = g_bytes_get_data (file, NULL);
  return size == 0
         || (image_type (file) == NULL
             && (memchr (data, '\0', size) == NULL
                 || count_odd_bytes (data, size) * ODD_PART <= size));
}

gboolean
dfs_media_show (DfsToolCall *call, const char *path, GBytes *file, GError **error)
{
  gsize size = g_bytes_get_size (file);
  const char *type = image_type (file);
  dfs_json_set_int (call->result, "size", (gint64) size);
  if (type == NULL)
    return dfs_tool_refuse (error,
                            "%s is a binary file of %zu bytes. Look at it with Execute, as with "
                            "`od -c | head`, or `iconv` for UTF-16.",
                            path, size);
  if (size > MAX_IMAGE_BYTES)
    return dfs_tool_refuse (
        error,
        "%s is an image of %zu bytes, and the limit is 3 MiB. Make a smaller copy with Execute.",
        path, size);
  g_autofree char *data = g_base64_encode (g_bytes_get_data (file, NULL), size);
  dfs_json_set_string (call->result, "mime_type", type);
  json_object *image = dfs_json_add_object (call->result, "image");
  dfs_json_set_string (image, "type", "image");
  dfs_json_set_string (image, "mimeType", type);
  dfs_json_set_string (image, "data", data);
  return TRUE;
}
