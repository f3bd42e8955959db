/* The cells of one screen, and the lines that have scrolled off its top. libvterm's own screen
 * copies every cell at each line feed, and before 0.3 it does not rewrap lines.
 *
 * Any position or rectangle may be given: what lies outside is ignored. */
#pragma once

#include <vterm.h>

#include "job/screen/pen.h"

typedef struct DfsGrid DfsGrid;

DfsGrid *dfs_grid_new (int rows, int columns, guint scrollback_lines);
void dfs_grid_free (DfsGrid *self);

/* @width: 1 or 2; or 0, which adds to the character at @position */
void dfs_grid_put (DfsGrid *self, VTermPos position, gunichar character, int width,
                   const DfsPen *pen);
/* Notes that the text of @row goes on in the next. */
void dfs_grid_set_wrapped (DfsGrid *self, int row);
void dfs_grid_erase (DfsGrid *self, VTermRect rect, DfsColor background);
void dfs_grid_erase_scrollback (DfsGrid *self);
/* Moves rows @top up to @bottom up by @count, or down if that is negative. */
void dfs_grid_scroll (DfsGrid *self, int top, int bottom, int count, DfsColor background);
/* Moves the cells from @position on left by @count, or right if that is negative. */
void dfs_grid_shift (DfsGrid *self, VTermPos position, int count, DfsColor background);
/* Keeps the cursor on its text. A grid with scrollback rewraps its lines, and another cuts them.
 * @inout_cursor: its column is the grid's width if the cursor is past the last cell */
void dfs_grid_resize (DfsGrid *self, int rows, int columns, VTermPos *inout_cursor);

/* Appends what draws all lines, from the top of an empty screen and with plain attributes. */
void dfs_grid_write (const DfsGrid *self, GString *out);
/* Appends what draws the last character of @row again. Returns %FALSE if the row is not full. */
gboolean dfs_grid_write_last_cell (const DfsGrid *self, int row, GString *out);
