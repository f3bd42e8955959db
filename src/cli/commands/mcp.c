/* differently mcp. */
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/mcp/clients.h"
#include "cli/mcp/server.h"
#include "pool/audit/log.h"

#include <stdio.h>

static int
serve (DfsWorkspace *workspace, gboolean shared, guint timeout, GHashTable *env)
{
  g_autofree char *instructions = g_strjoin (
      " ", "These tools work in one sandbox, and relative paths mean the same to all of them.",
      shared ? "It stays after this session, and other agents or people may be working in it."
             : "It is yours alone, and is deleted with its files when this session ends.",
      dfs_workspace_get_isolation (workspace), NULL);
  g_autoptr (GError) error = NULL;
  GCancellable *interrupted = dfs_interrupt_catch (&error);
  if (interrupted == NULL || !dfs_pool_pause_idle (dfs_workspace_get_pool (workspace), &error))
    return dfs_complain (error);
  g_autoptr (DfsTools) tools = dfs_tools_new (workspace, timeout, env);
  g_autoptr (DfsMcpServer) server = dfs_mcp_server_new (tools, instructions, interrupted);
  dfs_mcp_server_run (server);

  /* Delete the sandbox before waiting for the cancelled calls, since the client may kill us before
   * their commands have ended. */
  return dfs_workspace_close (workspace, &error) ? EXIT_SUCCESS : dfs_complain (error);
}

static int
print_config (const DfsMcpClient *client, const GOptionEntry *entries, const char *pool_name)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsPools) pools = dfs_command_open_pool (pool_name, (DfsIntent){ 0 }, &error);
  g_autoptr (DfsPool) pool = pools != NULL ? dfs_pools_lookup (pools, pool_name, &error) : NULL;
  g_auto (DfsServerCommand) server = { 0 };
  if (pool == NULL
      || !dfs_server_command_init (&server, entries, dfs_pool_get_provider (pool), &error))
    return dfs_complain (error);
  g_autofree char *text = dfs_mcp_client_format (client, &server, &error);
  if (text == NULL)
    return dfs_complain (error);

  if ((dfs_pool_get_provider (pool)->capabilities & DFS_CAN_ISOLATE) == 0)
    dfs_say ("The pool %s isolates nothing, so the agent's commands can read all of your files. "
             "'differently check' lists the other pools.",
             pool_name);
  if (isatty (STDOUT_FILENO))
    dfs_say ("%s", dfs_mcp_client_get_usage (client));
  fputs (text, stdout);
  return EXIT_SUCCESS;
}

static int
mcp_main (const DfsCommand *self, char **args)
{
  g_autofree char *pool = NULL;
  g_autofree char *name = NULL;
  g_autofree char *timeout = NULL;
  g_autofree char *client_name = NULL;
  g_auto (DfsOrigin) origin = { 0 };
  g_auto (DfsProjectOptions) project = { 0 };
  g_auto (DfsNetworkOptions) network = { 0 };
  g_auto (GStrv) assignments = NULL;
  const GOptionEntry entries[] = {
    { "pool", 'p', 0, G_OPTION_ARG_FILENAME, &pool, "The pool of the sandbox", "P" },
    { "sandbox", 0, 0, G_OPTION_ARG_FILENAME, &name,
      "Use this sandbox, made if it is missing, and keep it", "NAME" },
    { "timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout,
      "End a command after this long (default: execTimeout, or 30 s)", "D" },
    DFS_ORIGIN_OPTIONS (&origin),
    dfs_push_option (&project),
    dfs_pull_option (&project),
    DFS_NETWORK_OPTIONS (&network),
    dfs_env_option (&assignments),
    { "print-config", 0, 0, G_OPTION_ARG_FILENAME, &client_name,
      "Print the set-up for " DFS_MCP_CLIENTS, "CLIENT" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 0);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  guint seconds = 0;
  if (!dfs_command_take_origin (self, &origin)
      || !dfs_command_take_pool (self, &pool, &origin, name)
      || !dfs_command_check_project (self, &project, origin.from != NULL || name != NULL)
      || !dfs_command_take_seconds (self, "--timeout", timeout, &seconds))
    return DFS_EXIT_USAGE;
  g_autoptr (GHashTable) env = dfs_command_take_env (self, assignments);
  if (env == NULL)
    return DFS_EXIT_USAGE;
  if (client_name != NULL)
    {
      const DfsMcpClient *client = dfs_mcp_client_find (client_name);
      return client != NULL ? print_config (client, entries, pool)
                            : dfs_command_misused (self, "--print-config takes " DFS_MCP_CLIENTS);
    }

  dfs_audit_set_via ("mcp");
  const DfsWorkspaceOptions options = {
    .pool = pool,
    .name = name,
    .prefix = "mcp",
    .ttl = origin.ttl,
    .from = origin.from,
    .template = origin.template,
    .network = &network,
    .project = &project,
  };
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsWorkspace) workspace = dfs_workspace_open (&options, &error);
  int status =
      workspace != NULL ? serve (workspace, name != NULL, seconds, env) : dfs_complain (error);
  return project.pull_failed ? EXIT_FAILURE : status;
}

const DfsCommand dfs_command_mcp = {
  .name = "mcp",
  .synopsis = "--pool P [--sandbox NAME] [--push DIR] [--pull BRANCH] [--print-config CLIENT]",
  .summary = "Give an agent a sandbox, as an MCP server on stdin and stdout",
  .examples = "  differently mcp --pool gcp --print-config claude >agent.sh && sh agent.sh\n"
              "  differently mcp --pool gcp --sandbox team --print-config gemini\n"
              "  differently mcp --pool docker --env API_TOKEN --print-config adk >sandbox.mjs\n",
  .main = mcp_main,
};
