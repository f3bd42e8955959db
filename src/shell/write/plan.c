#include "shell/write/plan.h"

#include <stdarg.h>

#include "shell/write/tar.h"

enum
{
  UNSETTLED_BYTES = 256 * 1024,
};

/* Either bytes in memory or an extent. */
typedef struct
{
  guint64 position; /* in the plan's data */
  GBytes *bytes;
  DfsExtent extent; /* its length is set for both */
  guint64 seq;      /* of an extent's change */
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
  self->stable_size = G_MAXUINT64;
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
  Part part = {
    self->data_size, g_bytes_new (bytes->data, bytes->len), { .length = bytes->len }, 0
  };
  g_array_append_val (self->parts, part);
  self->data_size += bytes->len;
}

void
dfs_plan_add_extents (DfsPlan *self, const DfsChange *change)
{
  for (guint i = 0; i < change->extents->len; i++)
    {
      Part part = { self->data_size, NULL, g_array_index (change->extents, DfsExtent, i),
                    change->seq };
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

/* Later changes may yet rename the last few files, and more files come before a tar's end. */
guint
dfs_plan_count_stable_parts (DfsPlan *self, guint64 least, guint64 most)
{
  guint64 skipped = 0;
  for (guint count = self->parts->len; count-- > 0;)
    {
      const Part *next = &g_array_index (self->parts, Part, count);
      if (skipped >= UNSETTLED_BYTES && next->position <= MIN (most, self->stable_size))
        return next->position >= least ? count : 0;
      skipped += next->bytes == NULL ? next->extent.length : 0;
    }
  return 0;
}

static gboolean
parts_equal (const Part *a, const Part *b)
{
  if (a->bytes != NULL || b->bytes != NULL)
    return a->bytes != NULL && b->bytes != NULL && g_bytes_equal (a->bytes, b->bytes);
  return a->seq == b->seq && a->extent.fd == b->extent.fd
         && a->extent.position == b->extent.position && a->extent.length == b->extent.length;
}

gboolean
dfs_plans_start_alike (DfsPlan *a, DfsPlan *b, guint parts)
{
  gboolean alike = a->probe == b->probe && parts <= MIN (a->parts->len, b->parts->len);
  for (guint i = 0; alike && i < parts; i++)
    alike = parts_equal (&g_array_index (a->parts, Part, i), &g_array_index (b->parts, Part, i));
  return alike;
}

gboolean
dfs_plan_upload_part (DfsPlan *self, guint index, DfsUpload *upload, GError **error)
{
  const Part *part = &g_array_index (self->parts, Part, index);
  return part->bytes != NULL ? dfs_upload_write (upload, g_bytes_get_data (part->bytes, NULL),
                                                 part->extent.length, error)
                             : dfs_upload_write_extent (upload, &part->extent, error);
}

gboolean
dfs_plan_upload (DfsPlan *self, guint first_part, DfsUpload *upload, GError **error)
{
  for (guint i = first_part; i < self->parts->len; i++)
    if (!dfs_plan_upload_part (self, i, upload, error))
      return FALSE;
  return dfs_upload_write (upload, self->script->str, self->script->len, error);
}
