/* differently admin pool remove. */
#include "base/config/edit.h"
#include "cli/command.h"

#include <stdio.h>

static int
pool_remove_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, &error);
  if (config != NULL && config->file == NULL)
    dfs_fail (&error, DFS_ERROR_NOT_FOUND, "'differently admin pool list' shows the pools",
              "There is no configuration file to remove %s from", words[0]);
  if (config == NULL || config->file == NULL
      || !dfs_config_remove_pool (config->file, words[0], &error))
    return dfs_complain (error);
  printf ("Removed the pool %s from %s\nIts sandboxes and its secret stay; a running mount drops "
          "it at 'differently reload MOUNTPOINT'.\n",
          words[0], config->file);
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_pool_remove = {
  .name = "admin pool remove",
  .synopsis = "POOL",
  .summary = "Take a pool out of the configuration file, and delete no sandbox",
  .examples = "  differently admin pool remove e2b\n",
  .main = pool_remove_main,
};
