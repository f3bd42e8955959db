#include "cli/mcp/tools.h"

#include "base/wait.h"
#include "cli/mcp/commands.h"
#include "cli/mcp/files.h"
#include "cli/mcp/media.h"
#include "cli/mcp/text.h"
#include "pool/audit/log.h"

#include <errno.h>

enum
{
  DEFAULT_TIMEOUT = 30,
  DEFAULT_MAX_CHARS = 30000,
  EDIT_ATTEMPTS = 10,
  MAX_PATH_BYTES = 4095,
  MAX_HELD_FILES = 8, /* in memory, whole, at one time */
};

struct DfsTools
{
  DfsWorkspace *workspace;
  DfsCommandTools *commands;
  DfsAgentFiles files;
  guint timeout;
  guint max_chars;

  GMutex lock;
  GCond released;
  GHashTable *editing; /* paths; guarded by lock */
  guint held_files;    /* guarded by lock */
};

static const char *
get_path (const DfsToolCall *call, GError **error)
{
  const char *path;
  if (!dfs_tool_get_string (call, "path", &path, error))
    return NULL;
  if (strlen (path) <= MAX_PATH_BYTES)
    return path;
  dfs_tool_refuse (error, "`path` must have at most %d bytes.", MAX_PATH_BYTES);
  return NULL;
}

static gboolean
execute (DfsTools *self, DfsToolCall *call, GError **error)
{
  return dfs_command_tools_execute (self->commands, call, error);
}

static gboolean
job (DfsTools *self, DfsToolCall *call, GError **error)
{
  return dfs_command_tools_job (self->commands, call, error);
}

/* A negative line counts from the end of @text, and 0 is as good as none. */
static gint64
get_line (const DfsToolCall *call, const char *key, GBytes *text, gint64 fallback)
{
  gint64 line = dfs_json_get_int (call->arguments, key, 0);
  if (line >= 0)
    return line ?: fallback;
  g_autoptr (DfsClip) unused = dfs_clip_new (1);
  return dfs_text_number_lines (text, 1, 0, unused) + 1 + line;
}

static gboolean
read_file (DfsTools *self, DfsToolCall *call, GError **error)
{
  const char *path = get_path (call, error);
  if (path == NULL)
    return FALSE;
  g_autoptr (GBytes) text = dfs_agent_read (&self->files, path, call->cancellable, error);
  if (text == NULL)
    return FALSE;
  if (!dfs_media_is_text (text))
    return dfs_media_show (call, path, text, error);

  gint64 first = MAX (get_line (call, "start_line", text, 1), 1);
  gint64 last = get_line (call, "end_line", text, G_MAXINT64);
  g_autoptr (DfsClip) clip = dfs_clip_new (self->max_chars);
  gint64 total = dfs_text_number_lines (text, first, last, clip);
  if (first > 1 || last < total)
    dfs_json_set_int (call->result, "total_lines", total);
  if (first > MAX (total, 1))
    return dfs_tool_refuse (
        error, "`start_line` is past the end of the file, which has %" G_GINT64_FORMAT " lines.",
        total);
  if (total > 0 && first > last)
    return dfs_tool_refuse (error, "`start_line` is after `end_line`.");
  json_object_object_add (call->result, "content", dfs_clip_finish (clip));
  return TRUE;
}

static gboolean
set_message (DfsToolCall *call, const char *verb, const char *path)
{
  g_autofree char *message = g_strjoin (" ", verb, path, NULL);
  dfs_json_set_string (call->result, "message", message);
  return TRUE;
}

static gboolean
write_file (DfsTools *self, DfsToolCall *call, GError **error)
{
  const char *path = get_path (call, error);
  g_autoptr (GBytes) content = dfs_tool_get_text (call, "content");
  return path != NULL
         && dfs_agent_write (&self->files, path, content, NULL, call->cancellable, error)
         && set_message (call, "Wrote", path);
}

static gboolean
edit_once (DfsTools *self, DfsToolCall *call, const char *path, GBytes *old_text, GBytes *new_text,
           GError **error)
{
  const DfsAgentFiles *files = &self->files;
  g_autoptr (GBytes) before = dfs_agent_read (files, path, call->cancellable, error);
  if (before == NULL)
    return FALSE;
  gsize matches;
  gboolean all = dfs_json_get_bool (call->arguments, "replace_all");
  g_autoptr (GBytes) after =
      dfs_text_replace (before, old_text, new_text, all ? DFS_AGENT_MAX_FILE_BYTES : 0, &matches);
  if (matches == 0)
    return dfs_tool_refuse (
        error, "`old_string` is not in %s. Read the file, and copy the text exactly.", path);
  if (after == NULL && all)
    return dfs_tool_refuse (error, "The edit would make %s larger than 32 MiB.", path);
  if (all)
    dfs_json_set_int (call->result, "replacements", (gint64) matches);
  if (after == NULL)
    return dfs_tool_refuse (
        error,
        "`old_string` is in %s %" G_GSIZE_FORMAT
        " times. Add the text around it until it matches once, or set `replace_all`.",
        path, matches);
  return dfs_agent_write (files, path, after, before, call->cancellable, error);
}

/* Our own edits of one file take turns, so that they do not keep undoing each other's attempts. */
static gboolean
claim_path (DfsTools *self, const char *path, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (g_hash_table_contains (self->editing, path))
    if (!dfs_cond_wait (&self->released, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  return g_hash_table_add (self->editing, g_strdup (path));
}

static void
release_path (DfsTools *self, const char *path)
{
  DFS_LOCK (&self->lock);
  g_hash_table_remove (self->editing, path);
  g_cond_broadcast (&self->released);
}

static gboolean
edit_file (DfsTools *self, DfsToolCall *call, GError **error)
{
  const char *path = get_path (call, error);
  g_autoptr (GBytes) old_text = dfs_tool_get_text (call, "old_string");
  g_autoptr (GBytes) new_text = dfs_tool_get_text (call, "new_string");
  if (path == NULL)
    return FALSE;
  if (g_bytes_get_size (old_text) == 0)
    return dfs_tool_refuse (error, "`old_string` must not be empty. WriteFile makes a new file.");
  if (!claim_path (self, path, call->cancellable, error))
    return FALSE;

  g_autoptr (GError) failure = NULL;
  for (int attempt = 0; attempt < EDIT_ATTEMPTS; attempt++)
    {
      g_clear_error (&failure);
      edit_once (self, call, path, old_text, new_text, &failure);
      if (!g_error_matches (failure, DFS_ERRNO, EAGAIN))
        break;
    }
  release_path (self, path);
  return failure == NULL ? set_message (call, "Edited", path) : dfs_propagate (error, &failure);
}

#define PATH_FIELD                                                                                 \
  {                                                                                                \
    "path", "string", "Absolute, or relative to the working directory", TRUE                       \
  }

typedef struct
{
  const char *name;
  const char *description;
  const DfsToolField *arguments;
  const DfsToolField *results;
  /* May fail with no error, if the result says why. */
  gboolean (*call) (DfsTools *self, DfsToolCall *call, GError **error);
  guint held_files;  /* how many texts of a file in the sandbox it has in memory */
  const char *event; /* nullable: in the audit log. Commands are logged where they run */
} Tool;

static const DfsToolField status_fields[] = {
  { "status", "string", "ok or error", TRUE },
  { "error", "string", "What went wrong", FALSE },
  { 0 },
};

static const DfsToolField message_fields[] = { { "message", "string", "What was done", FALSE },
                                               { 0 } };

static const Tool tools[] = {
  {
      "Execute",
      "Runs a shell command in the sandbox. Each call is a new shell in the working directory, "
      "with no input. Files and background processes stay between calls.",
      (const DfsToolField[]){
          { "command", "string", "A command line for bash, or else sh", TRUE },
          { "cwd", "string", "The folder to run it in, if not the working directory", FALSE },
          { "timeout", "number", "Seconds after which it is ended", FALSE },
          { "background", "boolean", "Return at once, with a name for the Job tool", FALSE },
          { 0 },
      },
      (const DfsToolField[]){
          { "stdout", "string", "Its standard output", FALSE },
          { "stderr", "string", "Its standard error", FALSE },
          { "exit_code", "integer", "124 after a timeout; -1 if it is not known", FALSE },
          { "timed_out", "boolean", "Whether it was ended at the time limit", FALSE },
          { "job", "string", "Its name, if it runs in the background", FALSE },
          { 0 },
      },
      execute,
      0,
      NULL,
  },
  {
      "ReadFile",
      "Reads a text file in the sandbox. Each line comes after its number and a tab, which are "
      "not part of the file. If the text is cut, ask for a range of lines. "
      "A PNG, JPEG, GIF or WebP file of up to 3 MiB comes as an image.",
      (const DfsToolField[]){
          PATH_FIELD,
          { "start_line", "integer", "The first line to read, from 1; -N is the Nth from the end",
            FALSE },
          { "end_line", "integer", "The last line to read; -1 is the end", FALSE },
          { 0 },
      },
      NULL, /* a schema would make clients demand structuredContent beside an image */
      read_file,
      1,
      "read",
  },
  {
      "EditFile",
      "Replaces text in a file in the sandbox. The old text must be there exactly once, "
      "unless you set replace_all. The file "
      "keeps its line ends and its mode.",
      (const DfsToolField[]){
          PATH_FIELD,
          { "old_string", "string", "The exact text to replace, without line numbers", TRUE },
          { "new_string", "string", "The text to put in its place", TRUE },
          { "replace_all", "boolean", "Replace every match", FALSE },
          { 0 },
      },
      (const DfsToolField[]){
          { "message", "string", "What was done", FALSE },
          { "replacements", "integer", "How many there were, with replace_all", FALSE },
          { 0 },
      },
      edit_file,
      2,
      "edit",
  },
  {
      "WriteFile",
      "Makes or overwrites a file in the sandbox, and makes its parent folders.",
      (const DfsToolField[]){
          PATH_FIELD, { "content", "string", "The whole new text", TRUE }, { 0 } },
      message_fields,
      write_file,
      0,
      "write",
  },
  {
      "Job",
      "Gives the state of a background command, and what it has written since you last asked. It "
      "can first wait for it, or end it.",
      (const DfsToolField[]){
          { "job", "string", "The name that Execute gave", TRUE },
          { "action", "string", "read (the default), wait or kill", FALSE },
          { "timeout", "number", "How many seconds to wait at most; the command runs on", FALSE },
          { 0 },
      },
      (const DfsToolField[]){
          { "state", "string", "running, exited or killed", FALSE },
          { "stdout", "string", "Its new standard output", FALSE },
          { "stderr", "string", "Its new standard error", FALSE },
          { "exit_code", "integer", "Once it has ended", FALSE },
          { 0 },
      },
      job,
      0,
      NULL,
  },
};

static const Tool *
find_tool (const char *name)
{
  for (gsize i = 0; i < G_N_ELEMENTS (tools); i++)
    if (g_strcmp0 (tools[i].name, name) == 0)
      return &tools[i];
  return NULL;
}

static void
add_fields (json_object *schema, const DfsToolField *fields)
{
  for (; fields->name != NULL; fields++)
    {
      json_object *property =
          dfs_json_add_object (json_object_object_get (schema, "properties"), fields->name);
      dfs_json_set_string (property, "type", fields->type);
      dfs_json_set_string (property, "description", fields->description);
      if (fields->required)
        json_object_array_add (json_object_object_get (schema, "required"),
                               json_object_new_string (fields->name));
    }
}

static json_object *
add_schema (json_object *tool, const char *key, const DfsToolField *fields)
{
  json_object *schema = dfs_json_add_object (tool, key);
  dfs_json_set_string (schema, "type", "object");
  dfs_json_add_object (schema, "properties");
  dfs_json_add_array (schema, "required");
  add_fields (schema, fields);
  return schema;
}

json_object *
dfs_tools_describe (DfsTools *self)
{
  g_autofree char *limits = g_strdup_printf (
      "Without a timeout, a command is ended after %u s. Of each stream, %u characters are kept, "
      "from its start and its end. For a server or for long work, set background.",
      self->timeout, self->max_chars);
  json_object *array = json_object_new_array ();
  for (const Tool *tool = tools; tool < tools + G_N_ELEMENTS (tools); tool++)
    {
      g_autofree char *description =
          g_strjoin (" ", tool->description, tool->call == execute ? limits : NULL, NULL);
      json_object *object = json_object_new_object ();
      dfs_json_set_string (object, "name", tool->name);
      dfs_json_set_string (object, "description", description);
      add_schema (object, "inputSchema", tool->arguments);
      if (tool->results != NULL)
        add_fields (add_schema (object, "outputSchema", status_fields), tool->results);
      json_object *hints = dfs_json_add_object (object, "annotations");
      dfs_json_set_bool (hints, "readOnlyHint", tool->call == read_file);
      dfs_json_set_bool (hints, "idempotentHint",
                         tool->call == read_file || tool->call == write_file);
      dfs_json_set_bool (hints, "openWorldHint", tool->call == execute);
      json_object_array_add (array, object);
    }
  return array;
}

gboolean
dfs_tools_check_name (const char *name, GError **error)
{
  if (find_tool (name) != NULL)
    return TRUE;
  g_autoptr (GString) names = g_string_new (NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (tools); i++)
    g_string_append_printf (names, "%s%s", i > 0 ? ", " : "", tools[i].name);
  return dfs_tool_refuse (error, "Unknown tool; use one of %s", names->str);
}

json_object *
dfs_tools_refuse (const char *name, const char *reason)
{
  json_object *result = json_object_new_object ();
  dfs_json_set_string (result, "status", "error");
  if (find_tool (name)->call == execute)
    {
      dfs_json_set_string (result, "stdout", "");
      dfs_json_set_string (result, "stderr", "");
      dfs_json_set_int (result, "exit_code", DFS_EXIT_UNKNOWN);
      dfs_json_set_bool (result, "timed_out", FALSE);
    }
  if (reason != NULL)
    dfs_json_set_string (result, "error", reason);
  return result;
}

static gboolean
hold_files (DfsTools *self, guint count, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->held_files + count > MAX_HELD_FILES)
    if (!dfs_cond_wait (&self->released, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  self->held_files += count;
  return TRUE;
}

static void
audit (DfsTools *self, const DfsToolCall *call, const Tool *tool, const GError *failure)
{
  DfsSandbox *sandbox = dfs_workspace_peek_sandbox (self->workspace);
  if (tool->event == NULL || sandbox == NULL)
    return;
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "path", dfs_json_get_string (call->arguments, "path"));
  dfs_audit (dfs_workspace_get_provider (self->workspace), dfs_sandbox_get_name (sandbox),
             DFS_AUDIT_ACTIONS, tool->event, members, failure);
}

static gboolean
call_within_memory_limit (DfsTools *self, DfsToolCall *call, const Tool *tool, GError **error)
{
  if (!hold_files (self, tool->held_files, call->cancellable, error))
    return FALSE;
  gboolean ok = tool->call (self, call, error);
  audit (self, call, tool, *error);
  DFS_LOCK (&self->lock);
  self->held_files -= tool->held_files;
  g_cond_broadcast (&self->released);
  return ok;
}

json_object *
dfs_tools_call (DfsTools *self, const char *name, json_object *given, GCancellable *cancellable)
{
  const Tool *tool = find_tool (name);
  g_autoptr (GError) error = NULL;
  g_autoptr (json_object) arguments = dfs_tool_parse_arguments (tool->arguments, given, &error);
  DfsToolCall call = { arguments, dfs_tools_refuse (name, NULL), cancellable };
  if (arguments != NULL && dfs_workspace_check_not_restored (self->workspace, cancellable, &error)
      && call_within_memory_limit (self, &call, tool, &error))
    dfs_json_set_string (call.result, "status", "ok");
  else if (error != NULL)
    {
      g_autofree char *text =
          error->domain == DFS_ERROR ? dfs_error_describe (error) : g_strdup (error->message);
      dfs_json_set_string (call.result, "error", text);
    }
  return call.result;
}

static gboolean
run_in_workspace (gpointer workspace, DfsJob *job, GCancellable *cancellable, GError **error)
{
  return dfs_workspace_run (workspace, job, cancellable, error);
}

DfsTools *
dfs_tools_new (DfsWorkspace *workspace, guint timeout, GHashTable *env)
{
  const DfsProvider *provider = dfs_workspace_get_provider (workspace);
  const DfsPoolConfig *config = provider->config;
  if (timeout == 0)
    timeout = config->exec_timeout;

  DfsTools *self = g_new (DfsTools, 1);
  *self = (DfsTools){
    .workspace = workspace,
    .files = { .run = run_in_workspace,
               .data = workspace,
               .confined = (provider->capabilities & DFS_CAN_ISOLATE) == 0 },
    .timeout = timeout != 0 ? timeout : DEFAULT_TIMEOUT,
    .max_chars = config->max_output_chars != 0 ? config->max_output_chars : DEFAULT_MAX_CHARS,
    .editing = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
  };
  self->commands = dfs_command_tools_new (workspace, self->timeout, self->max_chars, env);
  g_mutex_init (&self->lock);
  g_cond_init (&self->released);
  return self;
}

void
dfs_tools_free (DfsTools *self)
{
  dfs_command_tools_free (self->commands);
  g_hash_table_unref (self->editing);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->released);
  g_free (self);
}
