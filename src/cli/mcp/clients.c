#include "cli/mcp/clients.h"

#include "base/json.h"

/* ADK starts a new server for each call, or for each event loop. So its sandbox needs a name, and
 * since nothing deletes a named one, an expiry. */
#define ADK_TTL "2h"

enum
{
  CALL_SECONDS = 60 * 60, /* for a client's limit on one call; the server has its own */
  START_SECONDS = 120,
};

struct DfsMcpClient
{
  const char *name;
  char *(*format) (const DfsServerCommand *server);
  const char *expands; /* nullable: the client takes this, in an argument, for a variable */
  const char *usage;
};

/* A JSON string is also a string of TOML, JavaScript and Python. Returns: (transfer full) */
static char *
quote (const char *text)
{
  g_autoptr (json_object) string = json_object_new_string (text);
  return g_strdup (dfs_json_text (string));
}

/* Returns: (transfer full): the strings, quoted, with commas between them */
static char *
quote_all (GPtrArray *strings)
{
  GString *text = g_string_new (NULL);
  for (guint i = 0; i < strings->len; i++)
    {
      g_autofree char *quoted = quote (strings->pdata[i]);
      g_string_append_printf (text, "%s%s", i > 0 ? ", " : "", quoted);
    }
  return g_string_free (text, FALSE);
}

/* Adds the member that Claude Code and Gemini CLI share. Returns: (transfer none): our entry in it
 */
static json_object *
add_mcp_servers (json_object *settings, const DfsServerCommand *server)
{
  json_object *entry =
      dfs_json_add_object (dfs_json_add_object (settings, "mcpServers"), "sandbox");
  dfs_json_set_string (entry, "command", server->program);
  json_object *args = dfs_json_add_array (entry, "args");
  for (guint i = 0; i < server->args->len; i++)
    json_object_array_add (args, json_object_new_string (server->args->pdata[i]));
  json_object *env = dfs_json_add_object (entry, "env");
  for (guint i = 0; i < server->variables->len; i++)
    {
      g_autofree char *reference = g_strconcat ("${", server->variables->pdata[i], "}", NULL);
      dfs_json_set_string (env, server->variables->pdata[i], reference);
    }
  return entry;
}

/* The first three options take lists, so the last keeps a prompt from being added to one. */
static char *
format_claude (const DfsServerCommand *server)
{
  g_autoptr (json_object) settings = json_object_new_object ();
  add_mcp_servers (settings, server);
  g_autofree char *quoted = g_shell_quote (dfs_json_text (settings));
  return g_strdup_printf ("claude --mcp-config %s \\\n"
                          "  --tools '' --allowedTools mcp__sandbox --strict-mcp-config \"$@\"\n",
                          quoted);
}

/* tools.core is an allow-list. An empty one would deny our tools too. */
static char *
format_gemini (const DfsServerCommand *server)
{
  g_autoptr (json_object) settings = json_object_new_object ();
  json_object *entry = add_mcp_servers (settings, server);
  dfs_json_set_bool (entry, "trust", TRUE);
  dfs_json_set_int (entry, "timeout", (gint64) CALL_SECONDS * 1000);
  json_object_array_add (dfs_json_add_array (dfs_json_add_object (settings, "tools"), "core"),
                         json_object_new_string ("mcp_sandbox_*"));
  json_object_array_add (dfs_json_add_array (dfs_json_add_object (settings, "mcp"), "allowed"),
                         json_object_new_string ("sandbox"));
  int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  return g_strconcat (json_object_to_json_string_ext (settings, flags), "\n", NULL);
}

/* Codex cannot be without apply_patch, whose errors tell what a file holds. So that tool gets a
 * permission profile with no files, and no way to ask for more. */
static char *
format_codex (const DfsServerCommand *server)
{
  g_autofree char *program = quote (server->program);
  g_autofree char *args = quote_all (server->args);
  g_autofree char *variables = quote_all (server->variables);
  g_autofree char *entry = g_strdup_printf (
      "mcp_servers.sandbox={command=%s, args=[%s], env_vars=[%s], required=true, "
      "default_tools_approval_mode=\"approve\", startup_timeout_sec=%d, tool_timeout_sec=%d}",
      program, args, variables, START_SECONDS, CALL_SECONDS);
  g_autofree char *quoted = g_shell_quote (entry);
  return g_strdup_printf (
      "codex -c %s \\\n"
      "  -c features.shell_tool=false -c features.view_image=false \\\n"
      "  -c features.image_generation=false -c features.apps=false -c features.plugins=false \\\n"
      "  -c features.browser_use=false -c features.computer_use=false \\\n"
      "  -c 'permissions.no-host-files.filesystem={\":root\"=\"deny\"}' \\\n"
      "  -c default_permissions=no-host-files -c approval_policy=never \"$@\"\n",
      quoted);
}

/* @new_name: an expression that gives a new name for a sandbox */
static char *
format_adk_args (const DfsServerCommand *server, const char *new_name)
{
  g_autofree char *args = quote_all (server->args);
  if (server->is_named)
    return g_steal_pointer (&args);
  return g_strdup_printf ("%s, \"--sandbox\", %s%s", args, new_name,
                          server->expires ? "" : ", \"--ttl\", \"" ADK_TTL "\"");
}

static char *
format_adk (const DfsServerCommand *server)
{
  g_autofree char *program = quote (server->program);
  g_autofree char *args = format_adk_args (server, "\"mcp-\" + crypto.randomUUID()");
  g_autofree char *variables = quote_all (server->variables);
  return g_strdup_printf (
      "import { MCPToolset } from \"@google/adk\";\n\n"
      "const variables = [%s];\n\n"
      "export const sandbox = new MCPToolset({\n"
      "  type: \"StdioConnectionParams\",\n"
      "  serverParams: {\n"
      "    command: %s,\n"
      "    args: [%s],\n"
      "    env: Object.fromEntries(variables.map((name) => [name, process.env[name]])),\n"
      "  },\n"
      "});\n",
      variables, program, args);
}

static char *
format_adk_python (const DfsServerCommand *server)
{
  g_autofree char *program = quote (server->program);
  g_autofree char *args = format_adk_args (server, "f\"mcp-{uuid.uuid4()}\"");
  g_autofree char *variables = quote_all (server->variables);
  return g_strdup_printf (
      "import os\n%s\n"
      "from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams\n"
      "from mcp import StdioServerParameters\n\n"
      "variables = [%s]\n\n"
      "sandbox = McpToolset(connection_params=StdioConnectionParams(\n"
      "    server_params=StdioServerParameters(\n"
      "        command=%s,\n"
      "        args=[%s],\n"
      "        env={name: os.environ[name] for name in variables if name in os.environ},\n"
      "    ),\n"
      "    timeout=%d,\n"
      "))\n",
      server->is_named ? "" : "import uuid\n", variables, program, args, CALL_SECONDS);
}

static const DfsMcpClient clients[] = {
  { "claude", format_claude, "${",
    "Start Claude Code with this command, and add your own arguments." },
  { "gemini", format_gemini, "$",
    "Put this in .gemini/settings.json. Gemini CLI reads that only in a folder that you trust." },
  { "codex", format_codex, NULL, "Start Codex with this command, and add your own arguments." },
  { "adk", format_adk, NULL, "Save this as sandbox.mjs, and give your agent 'tools: [sandbox]'." },
  { "adk-python", format_adk_python, NULL,
    "Save this as sandbox.py, and give your agent 'tools=[sandbox]'." },
};

const DfsMcpClient *
dfs_mcp_client_find (const char *name)
{
  for (gsize i = 0; i < G_N_ELEMENTS (clients); i++)
    if (g_str_equal (clients[i].name, name))
      return &clients[i];
  return NULL;
}

char *
dfs_mcp_client_format (const DfsMcpClient *self, const DfsServerCommand *server, GError **error)
{
  for (guint i = 1; self->expands != NULL && i < server->args->len; i++)
    if (strstr (server->args->pdata[i], self->expands) != NULL)
      {
        dfs_fail (error, DFS_ERROR_CONFIG,
                  "Give another value; for --env, export the variable and give its name alone",
                  "The value of %s has '%s', which %s would replace with a variable",
                  (const char *) server->args->pdata[i - 1], self->expands, self->name);
        return NULL;
      }
  return self->format (server);
}

const char *
dfs_mcp_client_get_usage (const DfsMcpClient *self)
{
  return self->usage;
}
