/* differently admin pool set. */
#include "base/config/edit.h"
#include "cli/command.h"
#include "cli/settings.h"

#include <stdio.h>

static gboolean
check_pool (DfsPoolConfig *pool, gpointer changes, GError **error)
{
  g_autoptr (DfsProvider) provider = dfs_settings_try_pool (pool, error);
  g_autoptr (GPtrArray) requirements = provider != NULL ? dfs_provider_check (provider) : NULL;
  if (requirements == NULL || !dfs_settings_require_keys (requirements, changes, error))
    return FALSE;
  dfs_settings_warn_unmet (requirements);
  return TRUE;
}

static char *
find_file (const char *pool, GError **error)
{
  char *file = g_strdup (dfs_common_options.config_file) ?: dfs_config_find_file ();
  if (file == NULL)
    dfs_fail (error, DFS_ERROR_NOT_FOUND, "'differently admin pool add' makes one",
              "There is no configuration file with a pool %s", pool);
  return file;
}

static int
pool_set_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) removed = NULL;
  const GOptionEntry entries[] = {
    { "unset", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &removed, "Remove this key; may be repeated",
      "KEY" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, G_MAXUINT);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  for (char **key = removed; key != NULL && *key != NULL; key++)
    {
      if (strchr (*key, '=') != NULL)
        return dfs_command_misused (self, "--unset takes a key with no value");
      g_strv_builder_add (builder, *key);
    }
  for (char **setting = words + 1; *setting != NULL; setting++)
    {
      if (strchr (*setting, '=') == NULL)
        return dfs_command_misused (self, "Write each setting as one word, such as ttl=2h");
      g_strv_builder_add (builder, *setting);
    }
  g_auto (GStrv) changes = g_strv_builder_end (builder);
  if (changes[0] == NULL)
    return dfs_command_misused (self, "KEY=VALUE is missing");

  g_autoptr (GError) error = NULL;
  g_autofree char *file = find_file (words[0], &error);
  if (file == NULL
      || !dfs_config_change_pool (file, words[0], (const char *const *) changes, check_pool,
                                  changes, &error))
    return dfs_complain (error);
  printf ("Changed the pool %s in %s\nA running mount takes that up at 'differently reload "
          "MOUNTPOINT'.\n",
          words[0], file);
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_pool_set = {
  .name = "admin pool set",
  .synopsis = "POOL KEY=VALUE... [--unset KEY]...",
  .summary = "Change a pool's keys in the configuration file",
  .examples = "  differently admin pool set docker image=node:22 ttl=1h30m\n"
              "  differently admin pool set gcp credentials.secret=gcp --unset credentials.file\n",
  .main = pool_set_main,
};
