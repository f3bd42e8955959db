/* differently reload. */
#include "cli/command.h"
#include "cli/mount-link.h"
#include "cli/mount.h"

#include <stdio.h>

static json_object *
reload (const char *argument, GError **error)
{
  g_autofree char *mount = dfs_mount_resolve (argument, error);
  g_autoptr (json_object) stats =
      mount != NULL ? dfs_mount_read_json (mount, "stats", error) : NULL;
  return stats != NULL
             ? dfs_mount_link_reload (dfs_json_get_string (stats, "state_dir") ?: "", error)
             : NULL;
}

static int
reload_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, 1);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autoptr (json_object) reply = reload (words[0], &error);
  if (reply == NULL)
    return dfs_complain (error);

  json_object *pools = dfs_json_get (reply, "pools", json_type_object);
  if (pools == NULL || json_object_object_length (pools) == 0)
    {
      puts ("Reloaded the configuration; no pool has changed.");
      return EXIT_SUCCESS;
    }
  puts ("Reloaded the configuration:");
  json_object_iter pool;
  json_object_object_foreachC (pools, pool)
  {
    printf ("  %s %s\n", json_object_get_string (pool.val), pool.key);
  }
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_reload = {
  .name = "reload",
  .synopsis = "MOUNTPOINT",
  .summary = "Have a mount read its configuration again; exit 1 if it keeps the old one",
  .examples = "  differently admin pool set gcp ttl=2h && differently reload ~/sbx\n",
  .main = reload_main,
};
