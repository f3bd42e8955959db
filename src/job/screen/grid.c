#include "job/screen/grid.h"

#define RIGHT_HALF ((gunichar) -1) /* of a wide character */

enum
{
  CHARACTERS_PER_CELL = 3,
  TRIM_LINES = 64, /* the scrollback is trimmed in steps, since that moves all of it */
};

typedef struct
{
  gunichar characters[CHARACTERS_PER_CELL]; /* none in a blank cell */
  DfsPen pen;
} Cell;

typedef struct
{
  GArray *cells;
  DfsColor background; /* of the blank rest of the line */
  gboolean wrapped;
} Line;

struct DfsGrid
{
  GPtrArray *lines; /* the scrollback, and then the rows */
  int rows;
  int columns;
  guint scrollback_lines;
};

static void
line_free (gpointer data)
{
  Line *line = data;
  g_array_unref (line->cells);
  g_free (line);
}

/* @index: -1 is the end */
static Line *
insert_line (GPtrArray *lines, int index, DfsColor background)
{
  Line *line = g_new (Line, 1);
  *line = (Line){ g_array_new (FALSE, FALSE, sizeof (Cell)), background, FALSE };
  g_ptr_array_insert (lines, index, line);
  return line;
}

static int
length_of (const Line *line)
{
  return (int) line->cells->len;
}

static Cell *
cell_at (const Line *line, int column)
{
  return &g_array_index (line->cells, Cell, column);
}

static gboolean
is_right_half (const Line *line, int column)
{
  return column < length_of (line) && cell_at (line, column)->characters[0] == RIGHT_HALF;
}

static void
blank_cells (Line *line, int start, int end, DfsColor background)
{
  for (int column = start; column < end; column++)
    *cell_at (line, column) = (Cell){ .pen.background = background };
}

static void
extend (Line *line, int length)
{
  int old = length_of (line);
  if (old < length)
    g_array_set_size (line->cells, length);
  blank_cells (line, old, length, line->background);
}

/* Blanks a wide character that an edit at @column would cut in two. */
static void
split (Line *line, int column)
{
  if (is_right_half (line, column))
    blank_cells (line, column - 1, column + 1, cell_at (line, column)->pen.background);
}

static void
truncate_line (Line *line, int length)
{
  split (line, length);
  g_array_set_size (line->cells, MIN (length, length_of (line)));
}

static int
top_index (const DfsGrid *self)
{
  return (int) self->lines->len - self->rows;
}

/* Returns %NULL for a position outside the screen. */
static Line *
find_line (const DfsGrid *self, int row, int column)
{
  if (row < 0 || row >= self->rows || column < 0 || column >= self->columns)
    return NULL;
  return self->lines->pdata[top_index (self) + row];
}

static void
trim_scrollback (DfsGrid *self, guint kept)
{
  if ((guint) top_index (self) > kept)
    g_ptr_array_remove_range (self->lines, 0, top_index (self) - kept);
}

static void
fill_rows (DfsGrid *self)
{
  while (top_index (self) < 0)
    insert_line (self->lines, -1, 0);
}

DfsGrid *
dfs_grid_new (int rows, int columns, guint scrollback_lines)
{
  DfsGrid *self = g_new (DfsGrid, 1);
  *self = (DfsGrid){ g_ptr_array_new_with_free_func (line_free), rows, columns, scrollback_lines };
  fill_rows (self);
  return self;
}

void
dfs_grid_free (DfsGrid *self)
{
  g_ptr_array_unref (self->lines);
  g_free (self);
}

static void
combine (Line *line, int column, gunichar mark)
{
  if (column >= length_of (line))
    return;
  gunichar *characters = cell_at (line, column - is_right_half (line, column))->characters;
  for (int i = 1; i < CHARACTERS_PER_CELL && characters[i - 1] != 0; i++)
    if (characters[i] == 0)
      {
        characters[i] = mark;
        return;
      }
}

void
dfs_grid_put (DfsGrid *self, VTermPos position, gunichar character, int width, const DfsPen *pen)
{
  Line *line = find_line (self, position.row, position.col);
  if (line == NULL || position.col + width > self->columns)
    return;
  if (width == 0)
    {
      combine (line, position.col, character);
      return;
    }
  split (line, position.col);
  split (line, position.col + width);
  extend (line, position.col + width);
  *cell_at (line, position.col) = (Cell){ { character }, *pen };
  if (width == 2)
    *cell_at (line, position.col + 1) = (Cell){ { RIGHT_HALF }, *pen };
}

void
dfs_grid_set_wrapped (DfsGrid *self, int row)
{
  Line *line = find_line (self, row, 0);
  if (line != NULL)
    line->wrapped = TRUE;
}

static void
erase_to_end (Line *line, int start, DfsColor background)
{
  truncate_line (line, start);
  if (background != line->background)
    extend (line, start);
  line->background = background;
  line->wrapped = FALSE;
}

void
dfs_grid_erase (DfsGrid *self, VTermRect rect, DfsColor background)
{
  for (int row = MAX (rect.start_row, 0); row < MIN (rect.end_row, self->rows); row++)
    {
      Line *line = find_line (self, row, rect.start_col);
      if (line == NULL || rect.end_col <= rect.start_col)
        return;
      if (rect.end_col >= self->columns)
        {
          erase_to_end (line, rect.start_col, background);
          continue;
        }
      split (line, rect.start_col);
      split (line, rect.end_col);
      extend (line, rect.end_col);
      blank_cells (line, rect.start_col, rect.end_col, background);
    }
}

void
dfs_grid_erase_scrollback (DfsGrid *self)
{
  trim_scrollback (self, 0);
}

void
dfs_grid_scroll (DfsGrid *self, int top, int bottom, int count, DfsColor background)
{
  if (top < 0 || bottom > self->rows)
    return;
  for (int i = 0; i < MIN (ABS (count), bottom - top); i++)
    {
      int first = top_index (self) + top;
      int end = top_index (self) + bottom;
      insert_line (self->lines, count > 0 ? end : first, background);
      if (count < 0 || top > 0 || self->scrollback_lines == 0)
        g_ptr_array_remove_index (self->lines, count > 0 ? first : end);
    }
  if ((guint) top_index (self) > self->scrollback_lines + TRIM_LINES)
    trim_scrollback (self, self->scrollback_lines);
}

void
dfs_grid_shift (DfsGrid *self, VTermPos position, int count, DfsColor background)
{
  Line *line = find_line (self, position.row, position.col);
  if (line == NULL)
    return;
  int start = position.col;
  int distance = MIN (ABS (count), self->columns - start);
  extend (line, background != line->background ? self->columns : start);
  split (line, start);
  if (count > 0)
    {
      split (line, start + distance);
      g_array_remove_range (line->cells, start, MIN (distance, length_of (line) - start));
      line->background = background;
      return;
    }
  int moved = length_of (line) - start;
  extend (line, length_of (line) + distance);
  memmove (cell_at (line, start + distance), cell_at (line, start), moved * sizeof (Cell));
  blank_cells (line, start, start + distance, background);
  truncate_line (line, self->columns);
}

/* Here the cursor's row is an index of the lines. */
static void
rewrap (DfsGrid *self, VTermPos *inout_cursor)
{
  g_autoptr (GPtrArray) old = self->lines;
  GPtrArray *lines = self->lines = g_ptr_array_new_with_free_func (line_free);
  const VTermPos cursor = *inout_cursor;
  Line *to = NULL;
  for (int index = 0; index < (int) old->len; index++)
    {
      const Line *from = old->pdata[index];
      to = to ?: insert_line (lines, -1, 0);
      for (int column = 0; column < length_of (from); column++)
        {
          if (length_of (to) + is_right_half (from, column + 1) >= self->columns)
            {
              to->wrapped = TRUE;
              to = insert_line (lines, -1, 0);
            }
          if (index == cursor.row && column == cursor.col)
            *inout_cursor = (VTermPos){ (int) lines->len - 1, length_of (to) };
          g_array_append_vals (to->cells, cell_at (from, column), 1);
        }
      if (index == cursor.row && cursor.col >= length_of (from))
        *inout_cursor =
            (VTermPos){ (int) lines->len - 1, length_of (to) + cursor.col - length_of (from) };
      to->background = from->background;
      to = from->wrapped ? to : NULL;
    }
}

/* As in tmux, the rows below the cursor go first, and new rows come from the scrollback. */
void
dfs_grid_resize (DfsGrid *self, int rows, int columns, VTermPos *inout_cursor)
{
  VTermPos cursor = *inout_cursor;
  int dropped = MAX (MIN (self->rows - rows, self->rows - 1 - cursor.row), 0);
  cursor.row += top_index (self);
  g_ptr_array_set_size (self->lines, (int) self->lines->len - dropped);

  gboolean width_changes = columns != self->columns;
  self->rows = rows;
  self->columns = columns;
  if (width_changes && self->scrollback_lines > 0)
    rewrap (self, &cursor);
  else if (width_changes)
    for (guint i = 0; i < self->lines->len; i++)
      {
        Line *line = self->lines->pdata[i];
        truncate_line (line, columns);
        line->wrapped = FALSE;
      }
  fill_rows (self);
  *inout_cursor =
      (VTermPos){ CLAMP (cursor.row - top_index (self), 0, rows - 1), MIN (cursor.col, columns) };
  trim_scrollback (self, self->scrollback_lines);
}

static void
select_pen (DfsPen *current, const DfsPen *pen, GString *out)
{
  if (memcmp (current, pen, sizeof *pen) != 0)
    dfs_pen_write (pen, out);
  *current = *pen;
}

static void
write_characters (const Cell *cell, GString *out)
{
  if (cell->characters[0] == 0)
    g_string_append_c (out, ' ');
  for (int i = 0; i < CHARACTERS_PER_CELL && cell->characters[i] != 0; i++)
    if (cell->characters[i] != RIGHT_HALF)
      g_string_append_unichar (out, cell->characters[i]);
}

/* Whether the text of line @index would wrap into the next by itself. */
static gboolean
wraps (const DfsGrid *self, guint index)
{
  const Line *line = self->lines->pdata[index];
  if (!line->wrapped || index + 1 == self->lines->len)
    return FALSE;
  const Line *next = self->lines->pdata[index + 1];
  return length_of (next) > 0 && length_of (line) + is_right_half (next, 1) >= self->columns;
}

void
dfs_grid_write (const DfsGrid *self, GString *out)
{
  DfsPen pen = { 0 };
  guint first = MAX (top_index (self) - (int) self->scrollback_lines, 0);
  for (guint index = first; index < self->lines->len; index++)
    {
      const Line *line = self->lines->pdata[index];
      for (int column = 0; column < length_of (line); column++)
        {
          select_pen (&pen, &cell_at (line, column)->pen, out);
          write_characters (cell_at (line, column), out);
        }
      if (wraps (self, index))
        continue;
      /* A line that scrolled in at a wrap has the background of its first character. */
      gboolean stained =
          index > first && wraps (self, index - 1) && cell_at (line, 0)->pen.background != 0;
      if (length_of (line) < self->columns && (line->background != 0 || stained))
        {
          select_pen (&pen, &(DfsPen){ .background = line->background }, out);
          g_string_append (out, "\033[K");
        }
      select_pen (&pen, &(DfsPen){ 0 }, out);
      if (index + 1 < self->lines->len)
        g_string_append (out, "\r\n");
    }
}

gboolean
dfs_grid_write_last_cell (const DfsGrid *self, int row, GString *out)
{
  const Line *line = find_line (self, row, 0);
  if (line == NULL || length_of (line) < self->columns)
    return FALSE;
  int column = self->columns - 1 - is_right_half (line, self->columns - 1);
  g_string_append_printf (out, "\033[%dG", column + 1);
  dfs_pen_write (&cell_at (line, column)->pen, out);
  write_characters (cell_at (line, column), out);
  return TRUE;
}
