#include "fs/ctl/reply.h"

enum
{
  STEP_BYTES = 3 << 14, /* a multiple of 3, so that base64 pads only at the end */
  OVERHEAD_BYTES = 256,
};

struct DfsReply
{
  GString *text; /* what is encoded so far */
  gsize text_read;
  gsize cost;

  GBytes *output[DFS_N_STREAMS];
  gboolean base64[DFS_N_STREAMS];
  DfsStream stream; /* the one being encoded, or %DFS_N_STREAMS when the line is whole */
  gsize encoded;    /* of that stream */
};

/* Unlike GLib, JSON takes NUL for a character like any other. */
static gboolean
is_utf8 (GBytes *output)
{
  gsize size;
  const char *bytes = g_bytes_get_data (output, &size);
  if (size == 0)
    return TRUE;
  const char *end = bytes + size;
  while (!g_utf8_validate_len (bytes, (gsize) (end - bytes), &bytes))
    if (*bytes++ != '\0')
      return FALSE;
  return TRUE;
}

/* Starts the member of the first stream from @first on that has output, or else ends the line. */
static void
begin_member (DfsReply *self, DfsStream first, gboolean needs_comma)
{
  self->encoded = 0;
  for (self->stream = first; self->stream < DFS_N_STREAMS; self->stream++)
    if (self->output[self->stream] != NULL)
      {
        g_string_append_printf (self->text, "%s\"%s%s\":\"", needs_comma ? "," : "",
                                self->stream == DFS_STDOUT ? "stdout" : "stderr",
                                self->base64[self->stream] ? "_base64" : "");
        return;
      }
  g_string_append (self->text, "}\n");
}

DfsReply *
dfs_reply_new (json_object *members, GBytes *const output[DFS_N_STREAMS])
{
  DfsReply *self = g_new0 (DfsReply, 1);
  self->text = g_string_new (dfs_json_text (members));
  g_string_truncate (self->text, self->text->len - strlen ("}"));
  self->cost = OVERHEAD_BYTES + self->text->allocated_len;
  for (DfsStream stream = 0; output != NULL && stream < DFS_N_STREAMS; stream++)
    if (output[stream] != NULL)
      {
        self->output[stream] = g_bytes_ref (output[stream]);
        self->base64[stream] = !is_utf8 (output[stream]);
        self->cost += g_bytes_get_size (output[stream]);
      }
  begin_member (self, DFS_STDOUT, json_object_object_length (members) > 0);
  return self;
}

void
dfs_reply_free (DfsReply *self)
{
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    g_bytes_unref (self->output[stream]);
  g_string_free (self->text, TRUE);
  g_free (self);
}

gsize
dfs_reply_get_cost (const DfsReply *self)
{
  return self->cost;
}

static void
append_encoded (GString *text, const char *bytes, gsize size, gboolean base64)
{
  if (base64)
    {
      g_autofree char *digits = g_base64_encode ((const guchar *) bytes, size);
      g_string_append (text, digits);
      return;
    }
  /* json-c escapes byte by byte, so it does not matter that a step may cut a character. */
  g_autoptr (json_object) string = json_object_new_string_len (bytes, (int) size);
  const char *quoted = dfs_json_text (string);
  g_string_append_len (text, quoted + 1, (gssize) strlen (quoted) - 2);
}

static void
encode_step (DfsReply *self)
{
  gsize total;
  const char *bytes = g_bytes_get_data (self->output[self->stream], &total);
  gsize size = MIN (total - self->encoded, STEP_BYTES);
  if (size > 0)
    append_encoded (self->text, bytes + self->encoded, size, self->base64[self->stream]);
  self->encoded += size;
  if (self->encoded == total)
    {
      g_string_append_c (self->text, '"');
      begin_member (self, self->stream + 1, TRUE);
    }
}

GBytes *
dfs_reply_read (DfsReply *self, gsize size)
{
  while (self->text->len - self->text_read < size && self->stream < DFS_N_STREAMS)
    {
      g_string_erase (self->text, 0, (gssize) self->text_read);
      self->text_read = 0;
      encode_step (self);
    }
  size = MIN (size, self->text->len - self->text_read);
  GBytes *part = g_bytes_new (self->text->str + self->text_read, size);
  self->text_read += size;
  return part;
}

gboolean
dfs_reply_is_read (const DfsReply *self)
{
  return self->stream == DFS_N_STREAMS && self->text_read == self->text->len;
}
