/* differently attach. */
#include "cli/target.h"

#include <stdio.h>

static int
attach_main (const DfsCommand *self, char **args)
{
  g_autofree char *root = NULL;
  const GOptionEntry entries[] = {
    { "root", 0, 0, G_OPTION_ARG_FILENAME, &root, "The folder in the sandbox that files/ shows",
      "DIR" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 2, 2);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL || !dfs_target_parse (&target, self, words[0], DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;

  const DfsCtlLine line = { .verb = dfs_ctl_find_verb (DFS_CTL_OF_POOL, "attach"),
                            .name = (char *) target.name,
                            .id = words[1],
                            .root = root };
  g_auto (DfsCtlCall) call = { &line, .result = dfs_result_new () };
  g_autoptr (GError) error = NULL;
  if (!dfs_target_run (&target, &call, &error))
    return dfs_complain (error);
  printf ("Attached %s; removing its folder only forgets it.\n", words[0]);
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_attach = {
  .name = "attach",
  .synopsis = "POOL/NAME ID [--root DIR]",
  .summary = "Show a sandbox that something else made, under a name",
  .examples = "  differently ls --all\n"
              "  differently attach docker/web my-container --root /srv/app\n"
              "  differently attach build-host/site /var/www\n",
  .main = attach_main,
};
