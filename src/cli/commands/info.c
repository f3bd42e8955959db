/* differently info. */
#include "cli/table.h"
#include "cli/target.h"

#include <stdio.h>

/* Only a mount knows these, so 0 or an empty list could be wrong. */
static void
clear_mount_members (json_object *info)
{
  static const char *const keys[] = { "pending_bytes", "pending_changes", "refused_changes",
                                      "forwards" };
  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    json_object_object_add (info, keys[i], NULL);
}

static json_object *
describe (DfsTarget *target, GError **error)
{
  if (target->kind != DFS_TARGET_SANDBOX)
    {
      if (!dfs_target_open (target, error))
        return NULL;
      return target->kind == DFS_TARGET_POOL
                 ? dfs_pool_describe (target->pool)
                 : dfs_pool_describe_snapshot (target->pool, target->name, NULL, error);
    }
  g_autoptr (DfsSandbox) sandbox = dfs_target_open_sandbox (target, NULL, error);
  json_object *info = sandbox != NULL ? dfs_sandbox_describe (sandbox, NULL, error) : NULL;
  if (info != NULL)
    clear_mount_members (info);
  return info;
}

/* One row for each value that is set, under a dotted path such as limits.ttl. */
static void
add_rows (DfsTable *table, const char *path, json_object *value)
{
  if (json_object_is_type (value, json_type_object))
    {
      json_object_iter member;
      json_object_object_foreachC (value, member)
      {
        g_autofree char *inner = g_strconcat (path, *path != '\0' ? "." : "", member.key, NULL);
        add_rows (table, inner, member.val);
      }
    }
  else if (json_object_is_type (value, json_type_array))
    for (gsize i = 0; i < dfs_json_length (value); i++)
      add_rows (table, path, json_object_array_get_idx (value, i));
  else if (value != NULL)
    dfs_table_add (table, (const char *[]){ path, json_object_get_string (value) });
}

static int
info_main (const DfsCommand *self, char **args)
{
  gboolean as_json = FALSE;
  const GOptionEntry entries[] = {
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print a JSON object", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL
      || !dfs_target_parse (&target, self, words[0],
                            DFS_TARGET_POOL | DFS_TARGET_SANDBOX | DFS_TARGET_SNAPSHOT))
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autoptr (json_object) info = describe (&target, &error);
  if (info == NULL)
    return dfs_complain (error);
  if (as_json)
    {
      puts (dfs_json_text (info));
      return EXIT_SUCCESS;
    }
  g_autoptr (DfsTable) table = dfs_table_new ((const char *[]){ "KEY", "VALUE", NULL });
  add_rows (table, "", info);
  dfs_table_print (table);
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_info = {
  .name = "info",
  .synopsis = "POOL/NAME|POOL/@SNAPSHOT|POOL [--json]",
  .summary = "Describe a sandbox, a snapshot or a pool",
  .examples = "  differently info gcp/job1\n"
              "  differently info gcp --json | jq .capabilities\n",
  .main = info_main,
};
