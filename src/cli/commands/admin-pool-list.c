/* differently admin pool list. */
#include "cli/command.h"
#include "cli/table.h"

#include <stdio.h>

static int
pool_list_main (const DfsCommand *self, char **args)
{
  gboolean as_json = FALSE;
  const GOptionEntry entries[] = {
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print a JSON array", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 0);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, &error);
  if (config == NULL)
    return dfs_complain (error);

  g_autoptr (DfsTable) table =
      dfs_table_new ((const char *[]){ "POOL", "ADAPTER", "TRUST", "FILE", NULL });
  g_autoptr (json_object) array = json_object_new_array ();
  for (guint i = 0; i < config->pools->len; i++)
    {
      const DfsPoolConfig *pool = config->pools->pdata[i];
      const char *trust = pool->trust == DFS_TRUST_PRIVATE ? "private" : "external";
      dfs_table_add (
          table, (const char *[]){ pool->name, pool->adapter, trust, pool->file ?: "(built in)" });
      json_object *object = json_object_new_object ();
      dfs_json_set_string (object, "name", pool->name);
      dfs_json_set_string (object, "adapter", pool->adapter);
      dfs_json_set_string (object, "trust", trust);
      dfs_json_set_string (object, "file", pool->file);
      json_object_array_add (array, object);
    }
  if (as_json)
    puts (dfs_json_text (array));
  else
    dfs_table_print (table);
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_pool_list = {
  .name = "admin pool list",
  .synopsis = "[--json]",
  .summary = "List the pools, without asking their providers",
  .examples = "  differently admin pool list\n",
  .main = pool_list_main,
};
