/* libvterm decides where text goes and what an edit moves or erases, and the grids store the
 * result.
 *
 * It never sees the program's own bytes, because some of them crash it or make it loop: over 16
 * parameters, a C1 control as text, or a repeat with nothing before it. It gets the sequences that
 * are listed here, written anew. It also cannot report its modes, so we keep those. */
#include "job/screen/private.h"

#define FORWARDED_CONTROLS "\b\t\n\v\f\r"
#define FORWARDED_ESCAPES "DEM"
#define FORWARDED_CSIS "@CDGHIJKLMPSTXZ`adef"
/* libvterm gets these in place of other characters, since GLib knows the widths of more. */
#define NARROW_STAND_IN "\xc3\xa9"
#define WIDE_STAND_IN "\xe4\xb8\x80"

enum
{
  MIN_SIZE = 2,
  MAX_ROWS = 500,
  SCROLLBACK_LINES = 1000,
  MAX_UNFINISHED_BYTES = 256,
  MAX_TEXT_BYTES = 1024, /* at a time: libvterm may decode it on the stack */
};

static Cursor
get_cursor (DfsScreen *self)
{
  Cursor cursor = self->state.cursor;
  cursor.position = get_position (self);
  return cursor;
}

/* libvterm's callbacks. */

static int
on_glyph (VTermGlyphInfo *glyph, VTermPos position, void *data)
{
  DfsScreen *self = data;
  State *state = &self->state;
  if (state->wrap_pending && position.col == 0)
    dfs_grid_set_wrapped (shown_grid (self), position.row - 1);
  if (state->modes.insert)
    dfs_grid_shift (shown_grid (self), position, -glyph->width, state->cursor.pen.background);
  state->last_character = self->replaced ?: glyph->chars[0];
  dfs_grid_put (shown_grid (self), position, state->last_character, glyph->width,
                &state->cursor.pen);
  state->wrap_pending = position.col + glyph->width >= self->columns
                        && dfs_modes_is_set (&state->modes, DFS_MODE_AUTOWRAP);
  return 1;
}

static int
on_scroll (VTermRect rect, int downward, int rightward, void *data)
{
  DfsScreen *self = data;
  DfsColor background = self->state.cursor.pen.background;
  if (downward != 0)
    dfs_grid_scroll (shown_grid (self), rect.start_row, rect.end_row, downward, background);
  else
    dfs_grid_shift (shown_grid (self), (VTermPos){ rect.start_row, rect.start_col }, rightward,
                    background);
  return 1;
}

static int
on_erase (VTermRect rect, G_GNUC_UNUSED int selective, void *data)
{
  DfsScreen *self = data;
  dfs_grid_erase (shown_grid (self), rect, self->state.cursor.pen.background);
  return 1;
}

/* Driving libvterm. */

static void
send_text (DfsScreen *self, const char *text)
{
  vterm_input_write (self->vterm, text, strlen (text));
}

static void
send_csi (DfsScreen *self, guint first, guint second, char final)
{
  char text[32];
  g_snprintf (text, sizeof text, "\033[%u;%u%c", first, second, final);
  send_text (self, text);
}

static void
send_charsets (DfsScreen *self)
{
  g_autoptr (GString) text = g_string_new (NULL);
  dfs_screen_write_charsets (&self->state.cursor, text);
  send_text (self, text->str);
}

static void
move_to (DfsScreen *self, VTermPos position)
{
  self->state.wrap_pending = FALSE;
  send_csi (self, MAX (position.row - origin_row (self), 0) + 1, position.col + 1, 'H');
}

/* Makes a new libvterm in the present state, since its own resize keeps positions that no longer
 * exist. A column past the last means that a wrap is pending. */
static void
start_vterm (DfsScreen *self, VTermPos position)
{
  static const VTermStateCallbacks callbacks = { .putglyph = on_glyph,
                                                 .scrollrect = on_scroll,
                                                 .erase = on_erase };
  g_clear_pointer (&self->vterm, vterm_free);
  self->vterm = vterm_new (self->rows, self->columns);
  vterm_set_utf8 (self->vterm, TRUE);
  VTermState *layer = vterm_obtain_state (self->vterm);
  vterm_state_reset (layer, TRUE);

  g_autoptr (GString) text = g_string_new (NULL);
  dfs_screen_write_state (self, position, FALSE, text);
  self->state.wrap_pending = position.col >= self->columns;
  send_text (self, text->str);
  if (self->state.wrap_pending)
    send_text (self, " ");
  vterm_state_set_callbacks (layer, &callbacks, self);
}

static void
reset (DfsScreen *self)
{
  g_clear_pointer (&self->alternate, dfs_grid_free);
  dfs_grid_erase (self->primary, (VTermRect){ 0, self->rows, 0, self->columns }, 0);
  self->state = (State){ 0 };
  start_vterm (self, (VTermPos){ 0 });
}

static void
put_character (DfsScreen *self, gunichar character)
{
  VTermPos position = get_position (self);
  if (g_unichar_iszerowidth (character))
    {
      position.col -= !self->state.wrap_pending;
      dfs_grid_put (shown_grid (self), position, character, 0, NULL);
      return;
    }
  gboolean wide = g_unichar_iswide (character);
  self->state.wrap_pending |= wide && position.col == self->columns - 1;
  self->replaced = character;
  send_text (self, wide ? WIDE_STAND_IN : NARROW_STAND_IN);
  self->replaced = 0;
}

static void
repeat_character (DfsScreen *self, guint count)
{
  int room = self->state.wrap_pending ? 0 : self->columns - get_position (self).col;
  for (int i = 0; self->state.last_character != 0 && i < MIN ((int) count, room); i++)
    put_character (self, self->state.last_character);
}

static void
restore_cursor (DfsScreen *self, const Cursor *cursor)
{
  self->state.cursor = *cursor;
  move_to (self, cursor->position);
  send_charsets (self);
}

static void
switch_screen (DfsScreen *self, gboolean alternate, gboolean with_cursor)
{
  if (alternate == (self->alternate != NULL))
    return;
  g_clear_pointer (&self->alternate, dfs_grid_free);
  if (alternate)
    {
      self->state.primary_cursor = get_cursor (self);
      self->alternate = dfs_grid_new (self->rows, self->columns, 0);
    }
  else if (with_cursor)
    restore_cursor (self, &self->state.primary_cursor);
}

static void
set_private_mode (DfsScreen *self, guint number, gboolean on)
{
  if (number == DFS_MODE_ORIGIN)
    {
      send_text (self, on ? "\033[?6h" : "\033[?6l");
      move_to (self, (VTermPos){ 0 });
    }
  else if (number == DFS_MODE_AUTOWRAP)
    send_text (self, on ? "\033[?7h" : "\033[?7l");
  else if (number == 47 || number == 1047 || number == 1049)
    switch_screen (self, on, number == 1049);
}

static void
set_region (DfsScreen *self, int first, int last)
{
  first = MAX (first, 1);
  last = last == 0 ? self->rows : MIN (last, self->rows);
  if (first >= last)
    return;
  self->state.top = first - 1;
  self->state.rows_below = self->rows - last;
  send_csi (self, first, last, 'r');
  move_to (self, (VTermPos){ 0 });
}

static void
note_tab (DfsScreen *self, int column, gboolean is_stop)
{
  self->state.toggled_tabs[CLAMP (column, 0, MAX_COLUMNS - 1)] =
      is_stop != (column % TAB_WIDTH == 0);
}

static void
clear_tabs (DfsScreen *self, guint which)
{
  if (which != 0 && which != 3)
    return;
  send_csi (self, which, 0, 'g');
  note_tab (self, get_position (self).col, FALSE);
  for (int column = 0; which == 3 && column < self->columns; column++)
    note_tab (self, column, FALSE);
}

/* Moving up or down stops at the edge of the scroll region, which libvterm would pass. */
static void
move_vertically (DfsScreen *self, int distance, gboolean to_start)
{
  VTermPos from = get_position (self);
  int bottom = self->rows - 1 - self->state.rows_below;
  int row = CLAMP (from.row + distance, from.row >= self->state.top ? self->state.top : 0,
                   from.row <= bottom ? bottom : self->rows - 1);
  move_to (self, (VTermPos){ row, to_start ? 0 : from.col });
}

static void
forward_csi (DfsScreen *self, const DfsToken *token)
{
  char final = (char) token->character;
  guint first = token->args[0];
  gboolean erases = final == 'J' || final == 'K';
  if (final == 'J' && first == 3)
    dfs_grid_erase_scrollback (self->primary);
  /* With a wrap pending the cursor is past the last cell, where libvterm would erase that. */
  if ((erases && first > 2) || (final == 'K' && first == 0 && self->state.wrap_pending))
    return;
  if (self->state.wrap_pending && !erases)
    move_to (self, get_position (self));
  send_csi (self, erases ? first : MAX (first, 1), MAX (token->args[1], 1), final);
}

static void
handle_csi (DfsScreen *self, const DfsToken *token)
{
  char final = (char) token->character;
  if (token->leader == '?' && (final == 'h' || final == 'l'))
    for (guint i = 0; i < token->n_args; i++)
      set_private_mode (self, token->args[i], final == 'h');
  else if (token->leader != 0)
    return;
  else if (final == 'm')
    dfs_pen_apply (&self->state.cursor.pen, token);
  else if (final == 'r')
    set_region (self, (int) token->args[0], (int) token->args[1]);
  else if (final == 'b')
    repeat_character (self, MAX (token->args[0], 1));
  else if (final == 'g')
    clear_tabs (self, token->args[0]);
  else if (final == 's')
    self->state.saved = get_cursor (self);
  else if (final == 'u')
    restore_cursor (self, &self->state.saved);
  else if (final == 'A' || final == 'F')
    move_vertically (self, -(int) MAX (token->args[0], 1), final == 'F');
  else if (final == 'B' || final == 'E')
    move_vertically (self, (int) MAX (token->args[0], 1), final == 'E');
  else if (strchr (FORWARDED_CSIS, final) != NULL)
    forward_csi (self, token);
}

/* Sends something that moves the cursor. */
static void
forward_motion (DfsScreen *self, const char *text)
{
  if (self->state.wrap_pending)
    move_to (self, get_position (self));
  send_text (self, text);
}

static void
handle_escape (DfsScreen *self, const DfsToken *token)
{
  char final = (char) token->character;
  if (token->intermediate == '(' || token->intermediate == ')')
    {
      self->state.cursor.draws_lines[token->intermediate == ')'] = final == '0';
      send_charsets (self);
    }
  else if (token->intermediate != 0)
    return;
  else if (final == '7')
    self->state.saved = get_cursor (self);
  else if (final == '8')
    restore_cursor (self, &self->state.saved);
  else if (final == 'c')
    reset (self);
  else if (final == 'H')
    {
      note_tab (self, get_position (self).col, TRUE);
      send_text (self, "\033H");
    }
  else if (strchr (FORWARDED_ESCAPES, final) != NULL)
    forward_motion (self, (char[]){ '\033', final, '\0' });
}

static void
handle_control (DfsScreen *self, char control)
{
  if (control == SHIFT_OUT || control == SHIFT_IN)
    {
      self->state.cursor.shifted_out = control == SHIFT_OUT;
      send_charsets (self);
    }
  else if (control != '\0' && strchr (FORWARDED_CONTROLS, control) != NULL)
    forward_motion (self, (char[]){ control, '\0' });
}

static void
handle_token (DfsScreen *self, const DfsToken *token, const char *bytes, gsize size)
{
  dfs_modes_apply (&self->state.modes, token);
  if (token->kind == DFS_TOKEN_ASCII)
    for (gsize done = 0; done < size; done += MAX_TEXT_BYTES)
      vterm_input_write (self->vterm, bytes + done, MIN (size - done, MAX_TEXT_BYTES));
  else if (token->kind == DFS_TOKEN_CHARACTER)
    put_character (self, token->character);
  else if (token->kind == DFS_TOKEN_CONTROL)
    handle_control (self, (char) token->character);
  else if (token->kind == DFS_TOKEN_ESCAPE)
    handle_escape (self, token);
  else if (token->kind == DFS_TOKEN_CSI && token->intermediate == 0)
    handle_csi (self, token);
}

void
dfs_screen_feed (DfsScreen *self, const char *bytes, gsize size)
{
  GString *input = g_string_append_len (self->unfinished, bytes, (gssize) size);
  gsize done = 0;
  while (done < input->len)
    {
      DfsToken token;
      gsize length = dfs_token_parse (input->str + done, input->len - done, &token);
      if (length == 0)
        break;
      handle_token (self, &token, input->str + done, length);
      done += length;
    }
  g_string_erase (input, 0, (gssize) done);
  g_string_truncate (input, MAX_UNFINISHED_BYTES);
}

DfsScreen *
dfs_screen_new (guint rows, guint columns)
{
  DfsScreen *self = g_new0 (DfsScreen, 1);
  self->rows = (int) CLAMP (rows, MIN_SIZE, MAX_ROWS);
  self->columns = (int) CLAMP (columns, MIN_SIZE, MAX_COLUMNS);
  self->primary = dfs_grid_new (self->rows, self->columns, SCROLLBACK_LINES);
  self->unfinished = g_string_new (NULL);
  reset (self);
  return self;
}

void
dfs_screen_free (DfsScreen *self)
{
  vterm_free (self->vterm);
  dfs_grid_free (self->primary);
  g_clear_pointer (&self->alternate, dfs_grid_free);
  g_string_free (self->unfinished, TRUE);
  g_free (self);
}

void
dfs_screen_resize (DfsScreen *self, guint rows, guint columns)
{
  int new_rows = (int) CLAMP (rows, MIN_SIZE, MAX_ROWS);
  int new_columns = (int) CLAMP (columns, MIN_SIZE, MAX_COLUMNS);
  if (new_rows == self->rows && new_columns == self->columns)
    return;
  State *state = &self->state;
  VTermPos position = get_position (self);
  position.col += state->wrap_pending;
  dfs_grid_resize (shown_grid (self), new_rows, new_columns, &position);
  if (self->alternate != NULL)
    dfs_grid_resize (self->primary, new_rows, new_columns, &state->primary_cursor.position);
  if (new_rows != self->rows)
    state->top = state->rows_below = 0;
  self->rows = new_rows;
  self->columns = new_columns;
  start_vterm (self, position);
}
