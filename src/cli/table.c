#include "cli/table.h"

#include "base/report.h"

#include <stdio.h>

enum
{
  GAP = 2
};

struct DfsTable
{
  guint columns;
  glong *widths;
  GPtrArray *cells; /* row after row */
};

DfsTable *
dfs_table_new (const char *const *headings)
{
  DfsTable *self = g_new (DfsTable, 1);
  self->columns = g_strv_length ((char **) headings);
  self->widths = g_new0 (glong, self->columns);
  self->cells = g_ptr_array_new_with_free_func (g_free);
  dfs_table_add (self, headings);
  return self;
}

void
dfs_table_free (DfsTable *self)
{
  g_ptr_array_unref (self->cells);
  g_free (self->widths);
  g_free (self);
}

void
dfs_table_add (DfsTable *self, const char *const *cells)
{
  for (guint i = 0; i < self->columns; i++)
    {
      char *text = dfs_printable (cells[i] != NULL ? cells[i] : "");
      self->widths[i] = MAX (self->widths[i], g_utf8_strlen (text, -1));
      g_ptr_array_add (self->cells, text);
    }
}

void
dfs_table_print (DfsTable *self)
{
  for (guint first = 0; first < self->cells->len; first += self->columns)
    {
      g_autoptr (GString) line = g_string_new (NULL);
      for (guint i = 0; i < self->columns; i++)
        {
          const char *text = self->cells->pdata[first + i];
          int padding = (int) (self->widths[i] - g_utf8_strlen (text, -1)) + GAP;
          g_string_append_printf (line, "%s%*s", text, padding, "");
        }
      puts (g_strchomp (line->str));
    }
}

void
dfs_table_print_objects (json_object *array, const char *const *keys)
{
  guint count = g_strv_length ((char **) keys);
  g_auto (GStrv) headings = g_new0 (char *, count + 1);
  for (guint i = 0; i < count; i++)
    headings[i] = g_ascii_strup (keys[i], -1);
  g_autoptr (DfsTable) table = dfs_table_new ((const char *const *) headings);
  g_autofree const char **cells = g_new0 (const char *, count + 1);
  for (gsize row = 0; row < dfs_json_length (array); row++)
    {
      json_object *object = json_object_array_get_idx (array, row);
      for (guint i = 0; i < count; i++)
        cells[i] = json_object_get_string (json_object_object_get (object, keys[i])) ?: "-";
      dfs_table_add (table, cells);
    }
  dfs_table_print (table);
}
