/* Waiting for a child process: its input, its limits, and what it leaves running. */
#include "base/wait.h"
#include "provider/lib/process/child.h"

static DfsChild *
start (const char *script, DfsSpawn spawn)
{
  const char *argv[] = { "/bin/sh", "-c", script, NULL };
  spawn.argv = argv;
  spawn.timeout = spawn.timeout ?: 60;
  DfsChild *child = dfs_child_spawn (&spawn, NULL);
  g_assert_nonnull (child);
  return child;
}

static void
test_input_and_exit_code (void)
{
  g_autofree char *input = g_strnfill (1 << 20, 'x');
  g_autoptr (DfsChild) child =
      start ("cat; exec >&-; { echo first; seq 50000; echo last; } >&2; exit 3",
             (DfsSpawn){ .input = input, .max_output = 1 << 20 });
  g_autoptr (GBytes) output = dfs_child_wait (child, NULL, NULL, NULL);
  g_assert_cmpstr (g_bytes_get_data (output, NULL), ==, input);
  g_assert_false (dfs_child_succeeded (child));
  const char *text = dfs_child_get_stderr (child);
  g_assert_true (g_str_has_prefix (text, "first\n") && g_str_has_suffix (text, "\nlast"));
  g_assert_cmpuint (strlen (text), <, 10000);
}

static void
test_ends_with_the_process (void)
{
  const char *scripts[] = { "cat; yes & echo", "test -c /proc/$$/fd/1" };
  for (int no_pipes = 0; no_pipes < 2; no_pipes++)
    {
      g_autoptr (DfsChild) child = start (scripts[no_pipes], (DfsSpawn){ .no_pipes = no_pipes });
      g_autoptr (GBytes) output = dfs_child_wait (child, NULL, NULL, NULL);
      g_assert_cmpuint (g_bytes_get_size (output), ==, 0);
      g_assert_true (dfs_child_succeeded (child));
    }
}

static void
assert_fails (const char *script, DfsSpawn spawn, gint64 silence, int code)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsChild) child = start (script, spawn);
  g_assert_null (dfs_child_wait (child, &(DfsExecRequest){ .silence = silence }, NULL, &error));
  g_assert_error (error, DFS_ERROR, code);
  dfs_child_kill (child);
}

static void
test_limits (void)
{
  assert_fails ("echo 1234", (DfsSpawn){ .max_output = 4 }, 0, DFS_ERROR_REPLY_TOO_BIG);
  assert_fails ("sleep 60", (DfsSpawn){ 0 }, DFS_MILLISECONDS (1), DFS_ERROR_OUTCOME_UNKNOWN);
  assert_fails ("sleep 60", (DfsSpawn){ .timeout = 1 }, 0, DFS_ERROR_TIMED_OUT);
}

static void
test_runs_on_after_release (void)
{
  g_autofree char *folder = g_dir_make_tmp (NULL, NULL);
  g_autofree char *script = g_strdup_printf ("seq 500000 && rmdir '%s'", folder);
  dfs_child_release (start (script, (DfsSpawn){ .max_output = 4 }));
  gint64 deadline = dfs_monotonic_time () + DFS_SECONDS (60);
  while (g_file_test (folder, G_FILE_TEST_EXISTS))
    {
      g_assert_cmpint (dfs_monotonic_time (), <, deadline);
      dfs_sleep (DFS_MILLISECONDS (5), NULL, NULL);
    }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/child/input-and-exit-code", test_input_and_exit_code);
  g_test_add_func ("/child/ends-with-the-process", test_ends_with_the_process);
  g_test_add_func ("/child/runs-on-after-release", test_runs_on_after_release);
  g_test_add_func ("/child/limits", test_limits);
  return g_test_run ();
}
