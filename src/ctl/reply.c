#include "ctl/reply.h"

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

  DfsOutput *output[DFS_N_STREAMS];
  gboolean base64[DFS_N_STREAMS];
  DfsStream stream; /* the one being encoded, or %DFS_N_STREAMS when the line is whole */
  gsize encoded;    /* of that stream */
};

/* Unlike GLib, JSON takes NUL for a character like any other. */
static gsize
count_utf8 (GBytes *part)
{
  gsize size;
  const char *start = g_bytes_get_data (part, &size);
  const char *at = start;
  while (!g_utf8_validate_len (at, size - (gsize) (at - start), &at) && *at == '\0')
    at++;
  return (gsize) (at - start);
}

/* Each step starts where the valid text ended, so a character that was cut is read again whole.
 * If a read fails, encode_step() will meet and report that. */
static gboolean
is_utf8 (DfsOutput *output)
{
  gsize total = dfs_output_get_size (output);
  for (gsize offset = 0; offset < total;)
    {
      g_autoptr (GBytes) part = dfs_output_read (output, offset, STEP_BYTES, NULL);
      gsize valid = part != NULL ? count_utf8 (part) : 0;
      if (valid == 0)
        return FALSE;
      offset += valid;
    }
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
dfs_reply_new (json_object *members, DfsOutput *const output[DFS_N_STREAMS])
{
  DfsReply *self = g_new0 (DfsReply, 1);
  self->text = g_string_new (dfs_json_text (members));
  g_string_truncate (self->text, self->text->len - strlen ("}"));
  self->cost = OVERHEAD_BYTES + self->text->allocated_len;
  for (DfsStream stream = 0; output != NULL && stream < DFS_N_STREAMS; stream++)
    if (output[stream] != NULL)
      {
        self->output[stream] = dfs_output_ref (output[stream]);
        self->base64[stream] = !is_utf8 (output[stream]);
        self->cost += dfs_output_get_size (output[stream]);
      }
  begin_member (self, DFS_STDOUT, json_object_object_length (members) > 0);
  return self;
}

void
dfs_reply_free (DfsReply *self)
{
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    g_clear_pointer (&self->output[stream], dfs_output_unref);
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

static gboolean
encode_step (DfsReply *self, GError **error)
{
  DfsOutput *output = self->output[self->stream];
  g_autoptr (GBytes) part = dfs_output_read (output, self->encoded, STEP_BYTES, error);
  if (part == NULL)
    return FALSE;
  gsize size;
  const char *bytes = g_bytes_get_data (part, &size);
  if (size > 0)
    append_encoded (self->text, bytes, size, self->base64[self->stream]);
  self->encoded += size;
  if (self->encoded == dfs_output_get_size (output))
    {
      g_string_append_c (self->text, '"');
      begin_member (self, self->stream + 1, TRUE);
    }
  return TRUE;
}

GBytes *
dfs_reply_read (DfsReply *self, gsize size, GError **error)
{
  while (self->text->len - self->text_read < size && self->stream < DFS_N_STREAMS)
    {
      g_string_erase (self->text, 0, (gssize) self->text_read);
      self->text_read = 0;
      if (!encode_step (self, error))
        return NULL;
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

json_object *
dfs_result_new (void)
{
  json_object *result = json_object_new_object ();
  dfs_json_set_bool (result, "ok", TRUE);
  return result;
}

void
dfs_result_set_error (json_object *result, const GError *error)
{
  gboolean interrupted = dfs_error_is_cancelled (error);
  g_autofree char *message = dfs_error_describe (error);
  dfs_json_set_bool (result, "ok", FALSE);
  dfs_json_set_string (result, "error", interrupted ? "interrupted" : dfs_error_class (error));
  dfs_json_set_string (result, "message", interrupted ? "A signal ended the command." : message);
}

gboolean
dfs_result_set_end (json_object *result, DfsJob *job)
{
  DfsJobResult end = { 0 };
  gboolean ended = dfs_job_get_result (job, &end);
  dfs_json_set_string (result, "id", dfs_job_get_id (job));
  dfs_json_set_int (result, "exit_code", end.exit_code);
  dfs_json_set_bool (result, "timed_out", end.timed_out);
  return ended;
}

DfsReply *
dfs_result_to_reply (json_object *result, DfsJob *job)
{
  DfsJobResult end;
  if (job == NULL || !dfs_job_get_result (job, &end))
    return dfs_reply_new (result, NULL);
  DfsOutput *out = dfs_job_get_output (job, DFS_STDOUT);
  DfsOutput *err = dfs_job_get_output (job, DFS_STDERR);
  if (dfs_output_get_size (out) < end.total[DFS_STDOUT]
      || dfs_output_get_size (err) < end.total[DFS_STDERR])
    dfs_json_set_bool (result, "truncated", TRUE);
  return dfs_reply_new (result, (DfsOutput *[]){ [DFS_STDOUT] = out, [DFS_STDERR] = err });
}
