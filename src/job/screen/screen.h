/* A terminal in memory. It takes a program's output, and draws the result on a real terminal.
 * Any input is safe, and a drawing holds no query, so a terminal does not answer it. */
#pragma once

#include <glib.h>

/* Undoes what a drawing or a program may have set, and leaves the cursor where it is. */
#define DFS_SCREEN_RESET                                                                           \
  "\0337\033[<9u\033[?1049l\033[<9u\033[r\0338\033[?1;5;9;1000;1002;1003;1004;1005;1006;1015;"     \
  "1016;2004l"                                                                                     \
  "\033[?7;25h\033[4l\033>\033[0 q\033[>4m\033(B\017\033[0m"

typedef struct DfsScreen DfsScreen;

/* A size is kept between 2 by 2 and 500 rows of 1,000 columns. */
DfsScreen *dfs_screen_new (guint rows, guint columns);
void dfs_screen_free (DfsScreen *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsScreen, dfs_screen_free)

/* @bytes may end anywhere. */
void dfs_screen_feed (DfsScreen *self, const char *bytes, gsize size);
void dfs_screen_resize (DfsScreen *self, guint rows, guint columns);
/* Returns: (transfer full): output that brings a terminal of this size from its default modes to
 * this state, so that the program's further output can follow. What it showed scrolls away. */
GBytes *dfs_screen_draw (DfsScreen *self);
