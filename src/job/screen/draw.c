/* Writes a screen's state as output for a terminal. */
#include "job/screen/private.h"

static void
write_position (VTermPos position, int top, GString *out)
{
  g_string_append_printf (out, "\033[%d;%dH", MAX (position.row - top, 0) + 1, position.col + 1);
}

void
dfs_screen_write_charsets (const Cursor *cursor, GString *out)
{
  g_string_append_printf (out, "\033(%c\033)%c%c", cursor->draws_lines[0] ? '0' : 'B',
                          cursor->draws_lines[1] ? '0' : 'B',
                          cursor->shifted_out ? SHIFT_OUT : SHIFT_IN);
}

static void
write_tabs (DfsScreen *self, GString *out)
{
  const guint8 *toggled = self->state.toggled_tabs;
  for (int column = 1; column < self->columns; column++)
    if (toggled[column])
      g_string_append_printf (out, "\033[%dG%s", column + 1,
                              column % TAB_WIDTH == 0 ? "\033[g" : "\033H");
}

void
dfs_screen_write_state (DfsScreen *self, VTermPos position, gboolean wrap_pending, GString *out)
{
  const State *state = &self->state;
  write_tabs (self, out);
  if (state->top > 0 || state->rows_below > 0)
    g_string_append_printf (out, "\033[%d;%dr", state->top + 1, self->rows - state->rows_below);
  /* Insert mode stays with us: libvterm makes room for one cell, also for a wide character. */
  DfsModes modes = state->modes;
  modes.insert = FALSE;
  dfs_modes_write (&modes, out);
  write_position (position, origin_row (self), out);
  if (wrap_pending)
    dfs_grid_write_last_cell (shown_grid (self), position.row, out);
  dfs_screen_write_charsets (&state->cursor, out);
}

static void
write_saved_cursor (const Cursor *cursor, const char *saving, GString *out)
{
  write_position (cursor->position, 0, out);
  dfs_pen_write (&cursor->pen, out);
  dfs_screen_write_charsets (cursor, out);
  g_string_append (out, saving);
  g_string_append (out, "\033(B\017\033[0m\033[H");
}

GBytes *
dfs_screen_draw (DfsScreen *self)
{
  const State *state = &self->state;
  GString *out = g_string_new ("\033[0m\r");
  for (int row = 1; row < self->rows; row++)
    g_string_append_c (out, '\n');
  g_string_append (out, "\033[H\033[J");
  dfs_grid_write (self->primary, out);
  if (self->alternate != NULL)
    {
      write_saved_cursor (&state->primary_cursor, "\033[?1049h", out);
      g_string_append (out, "\033[J");
      dfs_grid_write (self->alternate, out);
    }
  write_saved_cursor (&state->saved, "\0337", out);
  dfs_screen_write_state (self, get_position (self), state->wrap_pending, out);
  dfs_modes_write (&(DfsModes){ .insert = state->modes.insert }, out);
  dfs_pen_write (&state->cursor.pen, out);
  g_string_append_len (out, self->unfinished->str, (gssize) self->unfinished->len);
  return g_string_free_to_bytes (out);
}
