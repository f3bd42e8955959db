/* differently ctl. */
#include "base/wait.h"
#include "cli/interrupt.h"
#include "cli/streams.h"
#include "cli/target.h"

#include <stdio.h>

static gboolean
check_complete (const DfsCtlLine *line, GError **error)
{
  return (line->verb != NULL && line->verb->run != NULL && !line->stream)
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "To stream, use 'differently exec --sandbox POOL/NAME'",
                      "ctl takes one whole command");
}

/* A line takes bare names, so this removes POOL/ and @ from those of sandboxes and snapshots. */
static gboolean
take_names (const DfsCommand *self, DfsCtlScope scope, char **words, char **inout_pool)
{
  const DfsCtlVerb *verb = dfs_ctl_find_verb (scope, words[0]);
  DfsCtlOp op = verb != NULL ? verb->op : DFS_CTL_BLANK;
  gboolean names_snapshot = op == DFS_CTL_SNAPSHOT || op == DFS_CTL_RESTORE;
  if (!names_snapshot && op != DFS_CTL_FORK && op != DFS_CTL_CREATE && op != DFS_CTL_ATTACH)
    return TRUE;
  gboolean has_name = FALSE;
  for (char **word = words + 1; *word != NULL; word++)
    {
      gboolean is_from = g_str_has_prefix (*word, "from=");
      gboolean is_name = !has_name && strchr (*word, '=') == NULL;
      char *name = *word + (is_from ? strlen ("from=") : 0);
      has_name = has_name || is_name;
      if ((is_from || is_name) && strpbrk (name, "/@") != NULL
          && !dfs_command_take_name (self, name, is_from || names_snapshot, inout_pool))
        return FALSE;
    }
  return TRUE;
}

static gboolean
print_reply (const DfsCtlCall *call)
{
  return dfs_stdout_print_reply (dfs_result_to_reply (call->result, call->job));
}

static int
ctl_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, G_MAXUINT);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL
      || !dfs_target_parse (&target, self, words[0], DFS_TARGET_POOL | DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  DfsCtlScope scope = target.kind == DFS_TARGET_POOL ? DFS_CTL_OF_POOL : DFS_CTL_OF_SANDBOX;
  if (words[1] == NULL)
    {
      g_autofree char *usage = dfs_ctl_usage (scope);
      fputs (usage, stdout);
      return EXIT_SUCCESS;
    }
  if (!take_names (self, scope, words + 1, &target.pool_name))
    return DFS_EXIT_USAGE;

  g_autoptr (GError) error = NULL;
  g_autofree char *text = dfs_ctl_line_join (scope, words + 1);
  g_autoptr (DfsCtlLine) line = dfs_ctl_line_parse (scope, text, strlen (text), &error);
  GCancellable *interrupted =
      line != NULL && check_complete (line, &error) ? dfs_interrupt_catch (&error) : NULL;
  g_auto (DfsCtlCall) call = { line, .cancellable = interrupted, .result = dfs_result_new () };
  if (interrupted == NULL || !dfs_target_run (&target, &call, &error))
    {
      dfs_result_set_error (call.result, error);
      print_reply (&call);
      dfs_complain (error);
      return line != NULL ? EXIT_FAILURE : DFS_EXIT_USAGE;
    }
  if (!print_reply (&call))
    return EXIT_FAILURE;
  if (line->op == DFS_CTL_FORWARD)
    {
      dfs_common_options.reports = TRUE;
      while (dfs_sleep (DFS_SECONDS (G_MAXINT32), interrupted, NULL))
        continue;
    }
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_ctl = {
  .name = "ctl",
  .synopsis = "POOL[/NAME] [WORD...]",
  .summary = "Do what a line of ctl or .ctl does, and print its JSON result",
  .examples = "  differently ctl gcp/job1\n"
              "  differently ctl gcp/job1 snapshot prepared ttl=7d\n"
              "  differently ctl gcp/job1 restore prepared\n"
              "  differently ctl gcp/job1 forward 5173\n",
  .wraps = TRUE,
  .main = ctl_main,
};
