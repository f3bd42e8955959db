/* What screen.c and draw.c share. */
#pragma once

#include "job/screen/grid.h"
#include "job/screen/modes.h"
#include "job/screen/screen.h"

#define SHIFT_OUT '\016'
#define SHIFT_IN '\017'

enum
{
  MAX_COLUMNS = 1000,
  TAB_WIDTH = 8,
};

/* What saving the cursor saves. */
typedef struct
{
  VTermPos position;
  DfsPen pen;
  gboolean draws_lines[2]; /* of the character sets G0 and G1 */
  gboolean shifted_out;
} Cursor;

/* What a reset sets to zero. */
typedef struct
{
  DfsModes modes;
  Cursor cursor; /* libvterm has its position */
  Cursor saved;
  Cursor primary_cursor; /* while the alternate screen shows */
  gboolean wrap_pending; /* the last character filled its row */
  gunichar last_character;
  int top; /* the scroll region */
  int rows_below;
  guint8 toggled_tabs[MAX_COLUMNS];
} State;

struct DfsScreen
{
  VTerm *vterm;
  int rows;
  int columns;
  DfsGrid *primary;
  DfsGrid *alternate; /* while it shows */
  State state;
  gunichar replaced; /* what the stand-in that is being written stands for */
  GString *unfinished;
};

static inline DfsGrid *
shown_grid (DfsScreen *self)
{
  return self->alternate ?: self->primary;
}

static inline VTermPos
get_position (DfsScreen *self)
{
  VTermPos position;
  vterm_state_get_cursorpos (vterm_obtain_state (self->vterm), &position);
  return position;
}

static inline int
origin_row (DfsScreen *self)
{
  return dfs_modes_is_set (&self->state.modes, DFS_MODE_ORIGIN) ? self->state.top : 0;
}

void dfs_screen_write_charsets (const Cursor *cursor, GString *out);
/* Appends what both libvterm and a real terminal need to go on at @position. */
void dfs_screen_write_state (DfsScreen *self, VTermPos position, gboolean wrap_pending,
                             GString *out);
