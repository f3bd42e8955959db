#include "cli/mcp/text.h"

#include <string.h>

#define BAD "\xef\xbf\xbd"

static void
assert_clip (DfsClip *clip, const char *expected)
{
  g_autoptr (json_object) text = dfs_clip_finish (clip);
  g_assert_cmpstr (json_object_get_string (text), ==, expected);
}

static GBytes *
bytes_of (const char *text)
{
  return g_bytes_new_static (text, strlen (text));
}

static void
test_clip (void)
{
  static const struct
  {
    const char *input;
    gsize max_chars;
    const char *expected;
  } cases[] = {
    { "", 3, "" },
    { "aé😀", 3, "aé😀" },
    { "aé😀bc", 3, "aé😀\n... (truncated, 5 total chars)" },
    { "a\xff-\x80-\xe2\x82-\xe2\x82", 20, "a" BAD "-" BAD "-" BAD "-" BAD },
    { "\xed\xa0\x80", 20, BAD },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    for (gsize split = 0, size = strlen (cases[i].input); split <= size; split++)
      {
        g_autoptr (DfsClip) clip = dfs_clip_new (cases[i].max_chars);
        dfs_clip_append (clip, cases[i].input, split);
        dfs_clip_append (clip, cases[i].input + split, size - split);
        assert_clip (clip, cases[i].expected);
      }
}

static void
test_number_lines (void)
{
  g_autoptr (GBytes) text = bytes_of ("a\r\nb\rc\n\nd");
  g_autoptr (DfsClip) clip = dfs_clip_new (G_MAXSIZE);
  g_assert_cmpint (dfs_text_number_lines (text, 1, 4, clip), ==, 5);
  assert_clip (clip, "     1\ta\r\n     2\tb\r     3\tc\n     4\t\n");
}

static void
test_replace (void)
{
  static const struct
  {
    const char *text;
    const char *old_text;
    const char *new_text;
    gsize matches;
    const char *expected;
  } cases[] = {
    { "", "a", "b", 0, NULL },
    { "a a a", "a", "b", 3, NULL },
    { "aaa", "aa", "b", 1, "ba" },
    { "a\r\nb\r\nc\r\n", "b\nc", "x\ny\r\nz", 1, "a\r\nx\r\ny\r\nz\r\n" },
    { "a\nb\nc", "b\r\nc", "x\r\ny", 1, "a\nx\ny" },
    { "a\r\nb", "b", "x\ny", 1, "a\r\nx\r\ny" },
    { "a\r\nb\nc\r\n", "b", "x\ny", 1, "a\r\nx\ny\nc\r\n" },
    { "a\r\nb\r\n", "\nb\n", "", 1, "a" },
    { "a", "a", "x\r\ny", 1, "x\r\ny" },
    { "\xff=1\n", "1", "2", 1, "\xff=2\n" },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      g_autoptr (GBytes) text = bytes_of (cases[i].text);
      g_autoptr (GBytes) old_text = bytes_of (cases[i].old_text);
      g_autoptr (GBytes) new_text = bytes_of (cases[i].new_text);
      gsize matches;
      g_autoptr (GBytes) edited = dfs_text_replace (text, old_text, new_text, 0, &matches);
      g_assert_cmpuint (matches, ==, cases[i].matches);
      g_autofree char *result =
          edited != NULL ? g_strndup (g_bytes_get_data (edited, NULL), g_bytes_get_size (edited))
                         : NULL;
      g_assert_cmpstr (result, ==, cases[i].expected);
    }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/mcp/clip", test_clip);
  g_test_add_func ("/mcp/number-lines", test_number_lines);
  g_test_add_func ("/mcp/replace", test_replace);
  return g_test_run ();
}
