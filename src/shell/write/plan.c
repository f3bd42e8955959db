#include "shell/write/plan.h"

#include <stdarg.h>

#include "shell/write/tar.h"

/* Either bytes in memory or an extent. */
typedef struct
{
  guint64 position; /* in the plan's data */
  GBytes *bytes;
  DfsExtent extent; /* its length is set for both */
} Part;

static void
part_clear (gpointer data)
{
  g_bytes_unref (((Part *) data)->bytes);
}

DfsPlan *
dfs_plan_new (DfsProbe *probe)
{
  DfsPlan *self = g_new0 (DfsPlan, 1);
  self->probe = dfs_probe_ref (probe);
  self->script = g_string_new (NULL);
  self->parts = g_array_new (FALSE, FALSE, sizeof (Part));
  g_array_set_clear_func (self->parts, part_clear);
  return self;
}

void
dfs_plan_add_text (DfsPlan *self, const char *format, ...)
{
  va_list arguments;
  va_start (arguments, format);
  g_string_append_vprintf (self->script, format, arguments);
  va_end (arguments);
}

void
dfs_plan_add_command (DfsPlan *self, const char *command, const char *word)
{
  dfs_plan_add_text (self, "&&%s", command);
  dfs_shell_append (self->script, word);
}

void
dfs_plan_add_number (DfsPlan *self, guint64 number)
{
  dfs_plan_add_text (self, " %" G_GUINT64_FORMAT, number);
}

void
dfs_plan_add_seconds (DfsPlan *self, gint64 nanoseconds)
{
  g_autofree char *seconds = dfs_format_seconds (nanoseconds);
  if ((self->probe->tools & DFS_TOOL_TOUCH_NANO) == 0)
    g_strdelimit (seconds, ".", '\0');
  dfs_plan_add_text (self, " %s", seconds);
}

void
dfs_plan_begin_step (DfsPlan *self)
{
  g_string_append (self->script, "run(){ :");
}

void
dfs_plan_end_step (DfsPlan *self, const char *runner, guint64 seq, const char *arguments)
{
  dfs_plan_add_text (self, ";}\n%s %" G_GUINT64_FORMAT "%s||return\n", runner, seq, arguments);
}

void
dfs_plan_add_bytes (DfsPlan *self, GByteArray *bytes)
{
  Part part = { self->data_size, g_bytes_new (bytes->data, bytes->len), { .length = bytes->len } };
  g_array_append_val (self->parts, part);
  self->data_size += bytes->len;
}

void
dfs_plan_add_extents (DfsPlan *self, const DfsChange *change)
{
  for (guint i = 0; i < change->extents->len; i++)
    {
      Part part = { self->data_size, NULL, g_array_index (change->extents, DfsExtent, i) };
      g_array_append_val (self->parts, part);
      self->data_size += part.extent.length;
    }
}

void
dfs_plan_free (DfsPlan *self)
{
  dfs_probe_unref (self->probe);
  g_string_free (self->script, TRUE);
  g_array_unref (self->parts);
  g_free (self);
}

/* Returns the last part that starts at @position or before. */
static const Part *
find_part (DfsPlan *self, guint64 position)
{
  guint low = 0;
  for (guint high = self->parts->len; high - low > 1;)
    {
      guint middle = low + (high - low) / 2;
      if (g_array_index (self->parts, Part, middle).position <= position)
        low = middle;
      else
        high = middle;
    }
  return &g_array_index (self->parts, Part, low);
}

gboolean
dfs_plan_read (DfsPlan *self, guint64 position, guint8 *buffer, gsize size, GError **error)
{
  for (gsize done = 0, count; done < size; done += count)
    {
      const Part *part = find_part (self, position + done);
      guint64 skip = position + done - part->position;
      count = MIN (size - done, part->extent.length - skip);
      if (part->bytes != NULL)
        memcpy (buffer + done, (const char *) g_bytes_get_data (part->bytes, NULL) + skip, count);
      else if (!dfs_extent_read (&part->extent, skip, buffer + done, count, error))
        return FALSE;
    }
  return TRUE;
}

gboolean
dfs_plan_upload (DfsPlan *self, DfsUpload *upload, GError **error)
{
  for (guint i = 0; i < self->parts->len; i++)
    {
      const Part *part = &g_array_index (self->parts, Part, i);
      if (!(part->bytes != NULL ? dfs_upload_write (upload, g_bytes_get_data (part->bytes, NULL),
                                                    part->extent.length, error)
                                : dfs_upload_write_extent (upload, &part->extent, error)))
        return FALSE;
    }
  return dfs_upload_write (upload, self->script->str, self->script->len, error);
}
