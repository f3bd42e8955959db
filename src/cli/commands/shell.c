/* differently shell. */
#include "cli/launch/launch.h"

static int
shell_main (const DfsCommand *self, char **args)
{
  return dfs_launch_in_existing (self, args, dfs_invocation_parse_shell);
}

const DfsCommand dfs_command_shell = {
  .name = "shell",
  .synopsis = "[-C DIR | --sandbox POOL/NAME] [--name NAME] [--env K=V]",
  .summary = "Open a login shell in a sandbox",
  .examples = "  cd ~/sbx/pools/gcp/job1/files && differently shell\n"
              "  differently shell --sandbox gcp/job1 --name build\n",
  .main = shell_main,
};
