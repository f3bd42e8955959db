/* The lines of ctl and .ctl. */
#include "base/error.h"
#include "ctl/line.h"

static DfsCtlLine *
parse (DfsCtlScope scope, const char *line)
{
  g_autoptr (GError) error = NULL;
  DfsCtlLine *command = dfs_ctl_line_parse (scope, line, strlen (line), &error);
  g_assert_no_error (error);
  return command;
}

static void
assert_input (const DfsCtlLine *command, const char *bytes, gsize size)
{
  g_assert_cmpmem (g_bytes_get_data (command->input, NULL), g_bytes_get_size (command->input),
                   bytes, size);
}

static void
test_exec_keeps_its_text (void)
{
  g_autoptr (DfsCtlLine) command = parse (DFS_CTL_OF_SANDBOX, " exec\t echo 'a  \xff # b=c \r");
  g_assert_cmpint (command->op, ==, DFS_CTL_EXEC);
  g_assert_cmpstr (command->command, ==, "echo 'a  \xff # b=c ");
  g_assert_false (command->json);
}

static void
test_blank (void)
{
  g_autoptr (DfsCtlLine) command = parse (DFS_CTL_OF_POOL, " \t\r");
  g_assert_cmpint (command->op, ==, DFS_CTL_BLANK);
}

static void
test_create_in_both_forms (void)
{
  static const char *const lines[] = {
    "create ttl=60 job1 from=s.1 template=\"a b\" 'env.A=x=$y z' env.EMPTY=",
    "{\"op\":\"create\",\"name\":\"job1\",\"from\":\"s.1\",\"template\":\"a b\",\"ttl\":60,"
    "\"env\":{\"A\":\"x=$y z\",\"EMPTY\":\"\"}}",
  };
  for (gsize i = 0; i < G_N_ELEMENTS (lines); i++)
    {
      g_autoptr (DfsCtlLine) command = parse (DFS_CTL_OF_POOL, lines[i]);
      g_assert_cmpint (command->op, ==, DFS_CTL_CREATE);
      g_assert_cmpstr (command->name, ==, "job1");
      g_assert_cmpstr (command->from, ==, "s.1");
      g_assert_cmpstr (command->template, ==, "a b");
      g_assert_cmpuint (command->ttl, ==, 60);
      g_assert_cmpstr (g_hash_table_lookup (command->env, "A"), ==, "x=$y z");
      g_assert_cmpstr (g_hash_table_lookup (command->env, "EMPTY"), ==, "");
    }
}

static void
test_bare_words (void)
{
  g_autoptr (DfsCtlLine) ttl = parse (DFS_CTL_OF_SANDBOX, "ttl 90");
  g_assert_cmpuint (ttl->ttl, ==, 90);
  g_autoptr (DfsCtlLine) kill = parse (DFS_CTL_OF_SANDBOX, "kill 0abc");
  g_assert_cmpstr (kill->id, ==, "0abc");
  g_autoptr (DfsCtlLine) snapshot = parse (DFS_CTL_OF_SANDBOX, "snapshot ttl=5");
  g_assert_null (snapshot->name);
  g_assert_cmpuint (snapshot->ttl, ==, 5);
}

static void
test_json_exec (void)
{
  g_autoptr (DfsCtlLine) command =
      parse (DFS_CTL_OF_SANDBOX, "{\"op\":\"must\",\"command\":\"a\\nb\",\"stdin\":\"x\\u0000y\","
                                 "\"cwd\":null,\"timeout\":0.5}");
  g_assert_cmpint (command->op, ==, DFS_CTL_MUST);
  g_assert_true (command->json);
  g_assert_cmpstr (command->command, ==, "a\nb");
  g_assert_null (command->cwd);
  g_assert_cmpfloat (command->timeout, ==, 0.5);
  assert_input (command, "x\0y", 3);
}

static void
test_input_lines (void)
{
  g_autoptr (DfsCtlLine) bytes = parse (DFS_CTL_OF_SANDBOX, "{\"stdin_base64\":\"/wA=\"}");
  g_assert_cmpint (bytes->op, ==, DFS_CTL_INPUT);
  assert_input (bytes, "\xff", 2);
  g_autoptr (DfsCtlLine) empty = parse (DFS_CTL_OF_SANDBOX, "{\"stdin_base64\":\"\"}");
  g_assert_nonnull (empty->input);
  g_autoptr (DfsCtlLine) end = parse (DFS_CTL_OF_SANDBOX, "{\"stdin\":null}");
  g_assert_cmpint (end->op, ==, DFS_CTL_INPUT);
  g_assert_null (end->input);
}

static void
assert_refused (DfsCtlScope scope, const char *line, gsize length, const char *cause)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsCtlLine) command = dfs_ctl_line_parse (scope, line, length, &error);
  g_assert_null (command);
  g_assert_error (error, DFS_ERROR, DFS_ERROR_INVALID_REQUEST);
  g_test_message ("%s", error->message);
  g_assert_nonnull (strstr (error->message, cause));
  g_assert_null (strstr (error->message, "hunter2"));
}

static void
test_refusals (void)
{
  static const struct
  {
    DfsCtlScope scope;
    const char *line;
    const char *cause;
  } cases[] = {
    { DFS_CTL_OF_SANDBOX, "run hunter2", "no command 'run'" },
    { DFS_CTL_OF_SANDBOX, "create a", "no command 'create'" },
    { DFS_CTL_OF_POOL, "exec true", "no command 'exec'" },
    { DFS_CTL_OF_SANDBOX, "exec  ", "needs its 'command'" },
    { DFS_CTL_OF_SANDBOX, "pause hunter2", "too many words" },
    { DFS_CTL_OF_SANDBOX, "fork a hunter2", "too many words" },
    { DFS_CTL_OF_SANDBOX, "fork ../a", "'name' of fork" },
    { DFS_CTL_OF_SANDBOX, "fork a env.A=hunter2", "takes no 'env'" },
    { DFS_CTL_OF_SANDBOX, "ttl 0", "'ttl' of ttl" },
    { DFS_CTL_OF_SANDBOX, "ttl 1y", "'ttl' of ttl" },
    { DFS_CTL_OF_SANDBOX, "ttl 4294967297", "'ttl' of ttl" },
    { DFS_CTL_OF_POOL, "create a ttl=1 ttl=2", "only one 'ttl'" },
    { DFS_CTL_OF_POOL, "create a 'env.A=hunter2", "not closed" },
    { DFS_CTL_OF_POOL, "create a env.1A=hunter2", "'env' of create" },
    { DFS_CTL_OF_POOL, "create a env=hunter2 env.A=1", "'env'" },
    { DFS_CTL_OF_SANDBOX, "{\"op\":\"sync\"} hunter2", "not valid JSON" },
    { DFS_CTL_OF_SANDBOX, "{}", "no \"op\"" },
    { DFS_CTL_OF_SANDBOX, "{\"stdin\":true}", "'stdin'" },
    { DFS_CTL_OF_SANDBOX, "{\"stdin_base64\":\"a b=\"}", "base64" },
    { DFS_CTL_OF_SANDBOX, "{\"stdin\":\"a\",\"stdin_base64\":\"YQ==\"}", "only input" },
    { DFS_CTL_OF_SANDBOX, "{\"op\":\"exec\",\"command\":\"a\\u0000b\"}", "without NUL" },
    { DFS_CTL_OF_SANDBOX, "{\"op\":\"exec\",\"command\":\"a\",\"timout\":1}", "no 'timout'" },
    { DFS_CTL_OF_SANDBOX, "{\"op\":\"exec\",\"command\":\"a\",\"timeout\":-1}", "seconds" },
    { DFS_CTL_OF_SANDBOX, "{\"op\":\"exec\",\"command\":\"a\",\"env\":{\"A\":1}}", "'env'" },
    { DFS_CTL_OF_SANDBOX, "{\"op\":\"exec\",\"command\":\"a\",\"stdin\":true}", "streaming" },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    assert_refused (cases[i].scope, cases[i].line, strlen (cases[i].line), cases[i].cause);

  assert_refused (DFS_CTL_OF_SANDBOX, "exec a\0b", 8, "NUL");
  g_autofree char *blanks = g_strnfill (DFS_CTL_MAX_LINE_BYTES + 1, ' ');
  assert_refused (DFS_CTL_OF_SANDBOX, blanks, DFS_CTL_MAX_LINE_BYTES + 1, "longer than 16 MiB");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/ctl/exec-keeps-its-text", test_exec_keeps_its_text);
  g_test_add_func ("/ctl/blank", test_blank);
  g_test_add_func ("/ctl/create-in-both-forms", test_create_in_both_forms);
  g_test_add_func ("/ctl/bare-words", test_bare_words);
  g_test_add_func ("/ctl/json-exec", test_json_exec);
  g_test_add_func ("/ctl/input-lines", test_input_lines);
  g_test_add_func ("/ctl/refusals", test_refusals);
  return g_test_run ();
}
