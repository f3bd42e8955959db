/* differently create. */
#include "cli/interrupt.h"
#include "cli/target.h"

static int
create_main (const DfsCommand *self, char **args)
{
  g_auto (DfsOrigin) origin = { 0 };
  g_auto (DfsNetworkOptions) network = { 0 };
  g_auto (GStrv) assignments = NULL;
  const GOptionEntry entries[] = { DFS_ORIGIN_OPTIONS (&origin), DFS_NETWORK_OPTIONS (&network),
                                   dfs_env_option (&assignments), G_OPTION_ENTRY_NULL };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL || !dfs_target_parse (&target, self, words[0], DFS_TARGET_SANDBOX)
      || !dfs_command_take_origin (self, &origin)
      || !dfs_command_take_pool (self, &target.pool_name, &origin, NULL))
    return DFS_EXIT_USAGE;
  g_autoptr (GHashTable) env = dfs_command_take_env (self, assignments);
  if (env == NULL)
    return DFS_EXIT_USAGE;

  const DfsCtlLine line = { .verb = dfs_ctl_find_verb (DFS_CTL_OF_POOL, "create"),
                            .name = (char *) target.name,
                            .from = origin.from,
                            .template = origin.template,
                            .ttl = origin.ttl,
                            .env = env,
                            .network = network };
  g_autoptr (GError) error = NULL;
  g_auto (DfsCtlCall)
      call = { &line, .cancellable = dfs_interrupt_catch (&error), .result = dfs_result_new () };
  return call.cancellable != NULL && dfs_target_run (&target, &call, &error) ? EXIT_SUCCESS
                                                                             : dfs_complain (error);
}

const DfsCommand dfs_command_create = {
  .name = "create",
  .synopsis = "POOL/NAME [--from SNAPSHOT] [--template T] [--ttl D] [--env K=V]...",
  .summary = "Make a sandbox, and wait until it runs",
  .examples = "  differently create gcp/base --ttl 2h\n"
              "  differently create gcp/job1 --from prepared --env API_TOKEN\n",
  .main = create_main,
};
