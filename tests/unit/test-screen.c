/* test_named_shell.py compares whole screens with tmux's. These are the cases that it cannot see.
 */
#include <vterm.h>

#include "job/screen/replay.h"
#include "job/screen/screen.h"

enum
{
  ROWS = 4,
  COLUMNS = 10,
};

static char *
draw (DfsScreen *screen)
{
  g_autoptr (GBytes) drawing = dfs_screen_draw (screen);
  return g_strndup (g_bytes_get_data (drawing, NULL), g_bytes_get_size (drawing));
}

static char *
draw_after (const char *output)
{
  g_autoptr (DfsScreen) screen = dfs_screen_new (ROWS, COLUMNS);
  dfs_screen_feed (screen, output, strlen (output));
  return draw (screen);
}

static void
assert_same_screen (const char *output, const char *other)
{
  g_autofree char *first = draw_after (output);
  g_autofree char *second = draw_after (other);
  g_assert_cmpstr (first, ==, second);
}

static void
test_output_goes_on_after_a_drawing_from_any_byte (void)
{
  static const char output[] =
      "$ \033[1;38;5;9mls\033[m\r\n0123456789wraps\r\n12345678\xe4\xb8\x80"
      "e\xcc\x81\r\n\033]0;title\a$ vi\033[?1049h\033[?1;1002;2004h\033=\033[2;3r"
      "\033[2;9H\033[2;44m\0337\033[H\033(0lqk\033(B\0338ab\033[4hcd\033[4l\033["
      "3g\033H\r\tx\n\n\033[?6h\033[Ho\033[?6l\033[r";
  for (gsize cut = 0; cut < sizeof output; cut++)
    for (int leaves = 0; leaves < 2; leaves++)
      {
        const char *ending = leaves ? "\033[?1049l$ " : "";
        g_autofree char *start = g_strndup (output, cut);
        g_autofree char *drawing = draw_after (start);
        g_autofree char *resumed = g_strconcat (drawing, output + cut, ending, NULL);
        g_autofree char *whole = g_strconcat (output, ending, NULL);
        assert_same_screen (resumed, whole);
      }
}

static gsize
count_answer_bytes (const char *output)
{
  VTerm *terminal = vterm_new (ROWS, COLUMNS);
  vterm_state_reset (vterm_obtain_state (terminal), TRUE);
  vterm_input_write (terminal, output, strlen (output));
  char answer[256];
  gsize size = vterm_output_read (terminal, answer, sizeof answer);
  vterm_free (terminal);
  return size;
}

static void
test_queries_are_not_drawn (void)
{
  static const char queries[] =
      "\033[6n\033[c\033[>c\033[?25$p\033P$qm\033\\\033]11;?\a\033[?u\033[18t\033[?2048h\005\033Z";
  g_autofree char *drawing = draw_after (queries);
  g_assert_cmpuint (count_answer_bytes (queries), >, 0);
  g_assert_cmpuint (count_answer_bytes (drawing), ==, 0);
  assert_same_screen (queries, "");
}

static void
test_modes_are_drawn_and_reset (void)
{
  static const char *const modes[] = { "\033[?1004h", "\033[?2004h", "\033[?1016h", "\033[?9h",
                                       "\033[?5h",    "\033[5 q",    "\033[>4;2m",  "\033[>1u" };
  for (gsize i = 0; i < G_N_ELEMENTS (modes); i++)
    {
      g_autofree char *drawing = draw_after (modes[i]);
      g_assert_nonnull (strstr (drawing, modes[i]));
      g_autofree char *undone = g_strconcat (modes[i], DFS_SCREEN_RESET, NULL);
      assert_same_screen (undone, "");
    }
}

static void
test_what_would_harm_libvterm (void)
{
  g_autoptr (GString) many = g_string_new ("\033[");
  g_autoptr (GString) marks = g_string_new ("e");
  for (int i = 0; i < 100000; i++)
    {
      g_string_append (many, "1;");
      g_string_append (marks, "\xcc\x81");
    }
  assert_same_screen (g_string_append (many, "Hx")->str, "x");
  assert_same_screen (marks->str, "e\xcc\x81\xcc\x81");
  assert_same_screen ("\033[5b\xc2\x80\xc2\x80\tx", "\tx");
  assert_same_screen ("\033[99999999999999999999;99999999999Hx", "\033[4;10Hx");
  assert_same_screen ("\033[9;3r\033[3;3rx", "x");
}

static char *
render (const char *reply, guint64 end)
{
  g_autoptr (GBytes) bytes = g_bytes_new_static (reply, strlen (reply));
  g_auto (DfsReplay) replay = { 0 };
  if (!dfs_replay_render (bytes, end, (DfsTerminalSize){ ROWS, COLUMNS }, &replay, NULL, NULL))
    return NULL;
  return g_strndup (g_bytes_get_data (replay.drawing, NULL), g_bytes_get_size (replay.drawing));
}

static void
test_each_part_is_replayed_at_its_own_size (void)
{
  /* "a" stands for what came before offset 50. Each "x" goes to the last column. */
  g_autofree char *drawing =
      render ("50\n0 4 3\n20 4 5\n57 4 8\n64 4 2\n\na\033[99Gx\n\033[99Gx\n", 64);
  g_autofree char *expected = draw_after ("a   x\r\n       x\r\n\033[8G");
  g_assert_cmpstr (drawing, ==, expected);
  g_autofree char *after_gap = render ("-50\n\nearly;1Hx\033[2Hlate", 62);
  g_autofree char *without_junk = draw_after ("early\r\nlate");
  g_assert_cmpstr (after_gap, ==, without_junk);
  g_assert_null (render ("", 0));
  g_assert_null (render ("9\n\n", 8));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/screen/output-goes-on-after-a-drawing",
                   test_output_goes_on_after_a_drawing_from_any_byte);
  g_test_add_func ("/screen/queries-are-not-drawn", test_queries_are_not_drawn);
  g_test_add_func ("/screen/modes-are-drawn-and-reset", test_modes_are_drawn_and_reset);
  g_test_add_func ("/screen/what-would-harm-libvterm", test_what_would_harm_libvterm);
  g_test_add_func ("/screen/each-part-is-replayed-at-its-own-size",
                   test_each_part_is_replayed_at_its_own_size);
  return g_test_run ();
}
