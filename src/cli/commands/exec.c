/* differently exec and shell. */
#include "cli/launch.h"
#include "cli/target.h"

typedef gboolean (*Parser) (DfsInvocation *self, const DfsCommand *command, char **args,
                            const GOptionEntry *entries);

static int
parse_and_launch (const DfsCommand *self, char **args, Parser parse)
{
  g_autofree char *directory = NULL;
  g_autofree char *sandbox = NULL;
  const GOptionEntry entries[] = {
    { "directory", 'C', 0, G_OPTION_ARG_FILENAME, &directory,
      "Use the sandbox and folder that DIR shows", "DIR" },
    { "sandbox", 0, 0, G_OPTION_ARG_FILENAME, &sandbox, "Use this sandbox, with no mount",
      "POOL/NAME" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (DfsInvocation) invocation = { 0 };
  if (!parse (&invocation, self, args, entries))
    return DFS_EXIT_USAGE;
  if (sandbox == NULL)
    return dfs_launch_through_mount (&invocation, directory ?: ".");
  if (directory != NULL)
    return dfs_command_misused (self, "Give either -C or --sandbox");
  g_auto (DfsTarget) target = { 0 };
  if (!dfs_target_parse (&target, self, sandbox, DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  return dfs_launch_directly (
      &invocation, &(DfsWorkspaceOptions){ .pool = target.pool_name, .name = target.name });
}

static int
exec_main (const DfsCommand *self, char **args)
{
  return parse_and_launch (self, args, dfs_invocation_parse);
}

static int
shell_main (const DfsCommand *self, char **args)
{
  return parse_and_launch (self, args, dfs_invocation_parse_shell);
}

const DfsCommand dfs_command_exec = {
  .name = "exec",
  .synopsis = "[-C DIR | --sandbox POOL/NAME] [-t] [--env K=V] [--timeout D] -- COMMAND...",
  .summary = "Run a command in the sandbox that a directory shows, or in a named one",
  .examples = "  cd ~/sbx/pools/local/job1/files && differently exec -- make test\n"
              "  tar -c src | differently exec -C ~/sbx/pools/local/job1 -- tar -x\n"
              "  differently exec --timeout 1m -- sh -c './server | tee log'\n"
              "  differently exec --sandbox gcp/job1 -t -- top\n",
  .wraps = TRUE,
  .main = exec_main,
};

const DfsCommand dfs_command_shell = {
  .name = "shell",
  .synopsis = "[-C DIR | --sandbox POOL/NAME] [--name NAME] [--env K=V]",
  .summary = "Open a login shell in a sandbox",
  .examples = "  cd ~/sbx/pools/gcp/job1/files && differently shell\n"
              "  differently shell --sandbox gcp/job1 --name build\n",
  .main = shell_main,
};
