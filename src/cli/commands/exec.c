/* differently exec. */
#include "cli/launch/launch.h"

static int
exec_main (const DfsCommand *self, char **args)
{
  return dfs_launch_in_existing (self, args, dfs_invocation_parse);
}

const DfsCommand dfs_command_exec = {
  .name = "exec",
  .synopsis = "[-C DIR | --sandbox POOL/NAME] [--cwd DIR] [-t | --json] [--env K=V] [--timeout D] "
              "-- COMMAND...",
  .summary = "Run a command in the sandbox that a directory shows, or in a named one",
  .examples = "  cd ~/sbx/pools/local/job1/files && differently exec -- make test\n"
              "  tar -c src | differently exec -C ~/sbx/pools/local/job1 -- tar -x\n"
              "  differently exec --timeout 1m -- sh -c './server | tee log'\n"
              "  differently exec --sandbox gcp/job1 -t -- top\n",
  .wraps = TRUE,
  .main = exec_main,
};
