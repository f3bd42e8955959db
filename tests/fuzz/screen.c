/* A named shell's output and sizes, from which its screen is drawn. */
#include "job/screen/screen.h"
#include "fuzz.h"
#include "job/screen/replay.h"

enum
{
  ROWS = 5,
  COLUMNS = 9,
  END = 100,
};

static GBytes *
draw_again (GBytes *drawing)
{
  g_autoptr (DfsScreen) screen = dfs_screen_new (ROWS, COLUMNS);
  dfs_screen_feed (screen, g_bytes_get_data (drawing, NULL), g_bytes_get_size (drawing));
  return dfs_screen_draw (screen);
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autoptr (GBytes) reply = fuzz_reply (data, size);
  g_autoptr (GError) error = NULL;
  g_auto (DfsReplay) replay = { 0 };
  gboolean ok =
      dfs_replay_render (reply, END, (DfsTerminalSize){ ROWS, COLUMNS }, &replay, NULL, &error);
  fuzz_check_outcome (ok, error);
  if (!ok)
    return 0;
  /* A drawing is stored as a checkpoint, so it must not drift. */
  g_autoptr (GBytes) second = draw_again (replay.drawing);
  g_autoptr (GBytes) third = draw_again (second);
  g_assert_true (g_bytes_equal (second, third));
  return 0;
}
