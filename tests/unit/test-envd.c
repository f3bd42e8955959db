#include "provider/adapters/e2b/envd.h"

#define START "0{\"event\":{\"start\":{\"pid\":7}}}"
#define END "0{\"event\":{\"end\":{\"exited\":true}}}"
#define FAILURE(code) "2{\"error\":{\"code\":\"" code "\",\"message\":\"why\"}}"
#define FRAMES(...) join_frames ((const char *[]){ __VA_ARGS__, NULL })

/* Each is the flag as a digit, and then the JSON. */
static GBytes *
join_frames (const char *const *frames)
{
  GString *stream = g_string_new (NULL);
  for (; *frames != NULL; frames++)
    {
      guint32 length = GUINT32_TO_BE ((guint32) strlen (*frames) - 1);
      g_string_append_c (stream, (char) (**frames - '0'));
      g_string_append_len (stream, (const char *) &length, sizeof length);
      g_string_append (stream, *frames + 1);
    }
  return g_string_free_to_bytes (stream);
}

static void
assert_fails (GBytes *taken, DfsError code)
{
  g_autoptr (GBytes) stream = taken;
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) output = dfs_envd_parse_stream (stream, &error);
  g_assert_null (output);
  g_assert_error (error, DFS_ERROR, (int) code);
}

static void
test_output (void)
{
  g_autoptr (GBytes) stream =
      FRAMES (START, "0{\"event\":{\"data\":{\"stdout\":\"AP8=\"}}}",
              "0{\"event\":{\"data\":{\"stderr\":\"ZQ==\"}}}", "0{\"event\":{\"keepalive\":{}}}",
              "0{\"event\":{\"data\":{\"stdout\":\"eA==\"}}}", END, "2{}");
  g_autoptr (GBytes) output = dfs_envd_parse_stream (stream, NULL);
  g_assert_cmpmem (g_bytes_get_data (output, NULL), g_bytes_get_size (output), "\0\377x", 3);

  for (gsize size = 0; size < g_bytes_get_size (stream); size++)
    assert_fails (g_bytes_new (g_bytes_get_data (stream, NULL), size), DFS_ERROR_OUTCOME_UNKNOWN);
}

static void
test_failures (void)
{
  assert_fails (FRAMES (START, "2{}"), DFS_ERROR_OUTCOME_UNKNOWN);
  assert_fails (FRAMES (START, "1{}", END, "2{}"), DFS_ERROR_OUTCOME_UNKNOWN);
  assert_fails (FRAMES (START, FAILURE ("deadline_exceeded")), DFS_ERROR_TIMED_OUT);
  assert_fails (FRAMES (START, END, FAILURE ("deadline_exceeded")), DFS_ERROR_TIMED_OUT);
  assert_fails (FRAMES (FAILURE ("invalid_argument")), DFS_ERROR_SANDBOX_FAILED);
  assert_fails (FRAMES (START, FAILURE ("unavailable")), DFS_ERROR_OUTCOME_UNKNOWN);
}

/* Finding a route sends nothing. */
static void
test_address (void)
{
  static const DfsService service = { .title = "E2B" };
  static const char *const cases[][2] = {
    { "{\"sandboxID\":\"i1\",\"domain\":null}", "https://sandbox.e2b.app" },
    { "{\"sandboxID\":\"i1\",\"domain\":\"own.example\"}", "https://49983-i1.own.example" },
    { "{\"sandboxID\":\"i1\",\"domain\":\"own.example/path\"}", NULL },
    { "{\"sandboxID\":\"i1.other.example/\",\"domain\":\"own.example\"}", NULL },
  };
  DfsE2b e2b = { .hosted.service = &service, .domain = (char[]){ "e2b.app" } };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      g_autoptr (json_object) sandbox = dfs_json_parse (cases[i][0], strlen (cases[i][0]));
      g_autoptr (DfsRoute) route = dfs_route_new ();
      gboolean found = dfs_envd_find_route (&e2b.hosted, sandbox, route, NULL, NULL);
      g_assert_cmpint (found, ==, cases[i][1] != NULL);
      g_assert_cmpstr (route->url, ==, cases[i][1]);
    }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/envd/output", test_output);
  g_test_add_func ("/envd/failures", test_failures);
  g_test_add_func ("/envd/address", test_address);
  return g_test_run ();
}
