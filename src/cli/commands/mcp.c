/* differently mcp. */
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/mcp/server.h"
#include "pool/audit/log.h"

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
mcp_main (const DfsCommand *self, char **args)
{
  g_autofree char *pool = NULL;
  g_autofree char *name = NULL;
  g_autofree char *timeout = NULL;
  g_auto (DfsOrigin) origin = { 0 };
  g_auto (DfsNetworkOptions) network = { 0 };
  g_auto (GStrv) assignments = NULL;
  const GOptionEntry entries[] = {
    { "pool", 'p', 0, G_OPTION_ARG_FILENAME, &pool, "The pool of the sandbox", "P" },
    { "sandbox", 0, 0, G_OPTION_ARG_FILENAME, &name,
      "Use this sandbox, made if it is missing, and keep it", "NAME" },
    { "timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout,
      "End a command after this long (default: execTimeout, or 30 s)", "D" },
    DFS_ORIGIN_OPTIONS (&origin),
    DFS_NETWORK_OPTIONS (&network),
    dfs_env_option (&assignments),
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 0);
  if (words == NULL)
    return DFS_EXIT_USAGE;
  guint seconds = 0;
  if (!dfs_command_take_origin (self, &origin)
      || !dfs_command_take_pool (self, &pool, &origin, name)
      || !dfs_command_take_seconds (self, "--timeout", timeout, &seconds))
    return DFS_EXIT_USAGE;
  g_autoptr (GHashTable) env = dfs_command_take_env (self, assignments);
  if (env == NULL)
    return DFS_EXIT_USAGE;
  dfs_audit_set_via ("mcp");

  const DfsWorkspaceOptions options = {
    .pool = pool,
    .name = name,
    .prefix = "mcp",
    .ttl = origin.ttl,
    .from = origin.from,
    .template = origin.template,
    .network = &network,
  };
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsWorkspace) workspace = dfs_workspace_open (&options, &error);
  return workspace != NULL ? serve (workspace, name != NULL, seconds, env) : dfs_complain (error);
}

const DfsCommand dfs_command_mcp = {
  .name = "mcp",
  .synopsis = "--pool P [--sandbox NAME] [--from SNAPSHOT]",
  .summary = "Give an agent a sandbox, as an MCP server on stdin and stdout",
  .examples = "  claude mcp add --transport stdio sandbox -- differently mcp --pool gcp\n"
              "  gemini mcp add sandbox differently mcp --pool gcp --sandbox team\n",
  .main = mcp_main,
};
