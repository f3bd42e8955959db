/* differently run. */
#include "cli/launch/launch.h"

static int
run_main (const DfsCommand *self, char **args)
{
  g_autofree char *pool = NULL;
  g_auto (DfsOrigin) origin = { 0 };
  g_auto (DfsProjectOptions) project = { 0 };
  g_auto (DfsNetworkOptions) network = { 0 };
  const GOptionEntry entries[] = {
    { "pool", 'p', 0, G_OPTION_ARG_FILENAME, &pool, "The pool to make the sandbox in", "P" },
    DFS_ORIGIN_OPTIONS (&origin),
    dfs_push_option (&project),
    dfs_pull_option (&project),
    DFS_NETWORK_OPTIONS (&network),
    G_OPTION_ENTRY_NULL,
  };
  g_auto (DfsInvocation) invocation = { 0 };
  if (!dfs_invocation_parse (&invocation, self, args, entries))
    return DFS_EXIT_USAGE;
  if (!dfs_command_take_origin (self, &origin)
      || !dfs_command_take_pool (self, &pool, &origin, NULL)
      || !dfs_command_check_project (self, &project, origin.from != NULL))
    return DFS_EXIT_USAGE;
  const DfsWorkspaceOptions options = {
    .pool = pool,
    .prefix = "run",
    .ttl = origin.ttl,
    .from = origin.from,
    .template = origin.template,
    .network = &network,
    .project = &project,
    .starts_at_once = TRUE,
  };
  int status = dfs_launch_in_workspace (&invocation, &options);
  return project.pull_failed ? DFS_EXIT_NOT_RUN : status;
}

const DfsCommand dfs_command_run = {
  .name = "run",
  .synopsis =
      "--pool P [--from SNAPSHOT] [--push DIR] [--pull BRANCH] [-t] [--timeout D] -- COMMAND...",
  .summary = "Run a command in a throw-away sandbox",
  .examples = "  echo 'print(1)' | differently run --pool local -- python3\n"
              "  differently run --pool gcp --push . --pull format -- make format\n",
  .wraps = TRUE,
  .main = run_main,
};
