/* differently detach. */
#include "cli/target.h"

static gboolean
detach (DfsTarget *target, GError **error)
{
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (target->pool, target->name, NULL, error);
  if (sandbox == NULL)
    return FALSE;
  if (!dfs_sandbox_is_attached (sandbox))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "To delete it, use 'differently rm', or rmdir on a mount",
                     "%s is the pool's own sandbox, not an attached one", target->name);
  return dfs_target_remove (target, error);
}

static int
detach_main (const DfsCommand *self, char **args)
{
  g_auto (GStrv) words = dfs_command_parse (self, args, NULL, 1, 1);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL || !dfs_target_parse (&target, self, words[0], DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  return dfs_target_open (&target, &error) && detach (&target, &error) ? EXIT_SUCCESS
                                                                       : dfs_complain (error);
}

const DfsCommand dfs_command_detach = {
  .name = "detach",
  .synopsis = "POOL/NAME",
  .summary = "Forget an attached sandbox, and leave it as it is",
  .examples = "  differently detach docker/web\n",
  .main = detach_main,
};
