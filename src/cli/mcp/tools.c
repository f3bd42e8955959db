#include "cli/mcp/tools.h"

#include "base/wait.h"
#include "cli/mcp/text.h"
#include "shell/agent/files.h"

#include <errno.h>

enum
{
  DEFAULT_TIMEOUT = 30,
  DEFAULT_MAX_CHARS = 30000,
  EXIT_UNKNOWN = -1,
  EDIT_ATTEMPTS = 10,
  MAX_PATH_BYTES = 4095,
  MAX_HELD_FILES = 8, /* in memory, whole, at one time */
};

struct DfsTools
{
  DfsWorkspace *workspace;
  DfsAgentFiles files;
  guint timeout;
  guint max_chars;

  GMutex lock;
  GCond released;
  GHashTable *editing; /* paths; guarded by lock */
  guint held_files;    /* guarded by lock */
};

typedef struct
{
  DfsTools *tools;
  json_object *arguments;
  json_object *result;
  GCancellable *cancellable;
} Call;

static gboolean refuse (GError **error, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* For a mistake of the model's. The message is complete, and gets no remedy added. */
static gboolean
refuse (GError **error, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_propagate_error (error, g_error_new_valist (DFS_ERRNO, EINVAL, format, args));
  va_end (args);
  return FALSE;
}

/* Returns: (transfer full): the argument, which is empty if it is absent */
static GBytes *
get_text (const Call *call, const char *key, GError **error)
{
  json_object *value = json_object_object_get (call->arguments, key);
  if (value == NULL)
    return g_bytes_new_static ("", 0);
  if (json_object_is_type (value, json_type_string))
    return g_bytes_new (json_object_get_string (value), json_object_get_string_len (value));
  refuse (error, "`%s` must be a string.", key);
  return NULL;
}

static const char *
get_required (const Call *call, const char *key, GError **error)
{
  json_object *value = dfs_json_get (call->arguments, key, json_type_string);
  if (json_object_get_string_len (value) == 0)
    refuse (error, "`%s` is required, and must be a string that is not empty.", key);
  else if (strlen (json_object_get_string (value)) != (gsize) json_object_get_string_len (value))
    refuse (error, "`%s` must not contain a NUL character.", key);
  else
    return json_object_get_string (value);
  return NULL;
}

static const char *
get_path (const Call *call, GError **error)
{
  const char *path = get_required (call, "path", error);
  if (path == NULL || strlen (path) <= MAX_PATH_BYTES)
    return path;
  refuse (error, "`path` must have at most %d bytes.", MAX_PATH_BYTES);
  return NULL;
}

static gboolean
get_line_number (const Call *call, const char *key, gint64 *out_number, GError **error)
{
  json_object *value = json_object_object_get (call->arguments, key);
  *out_number = json_object_get_int64 (value);
  return value == NULL || json_object_is_type (value, json_type_int)
         || refuse (error, "`%s` must be an integer.", key);
}

static void
clip_output (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  DfsClip **clips = data;
  dfs_clip_append (clips[stream], bytes, size);
}

static gboolean
execute (Call *call, GError **error)
{
  DfsTools *self = call->tools;
  g_autoptr (DfsClip) out = dfs_clip_new (self->max_chars);
  g_autoptr (DfsClip) err = dfs_clip_new (self->max_chars);
  DfsClip *clips[DFS_N_STREAMS] = { [DFS_STDOUT] = out, [DFS_STDERR] = err };
  const DfsJobSpec spec = { .command = get_required (call, "command", error),
                            .timeout = self->timeout,
                            .kept_bytes = 1,
                            .output = clip_output,
                            .output_data = clips };
  g_autoptr (DfsJob) job = spec.command != NULL ? dfs_job_new (&spec, error) : NULL;
  if (job == NULL)
    return FALSE;

  DfsJobResult result = { .exit_code = EXIT_UNKNOWN };
  gboolean ran = dfs_workspace_run (self->workspace, job, call->cancellable, error);
  dfs_job_get_result (job, &result);
  json_object_object_add (call->result, "stdout", dfs_clip_finish (out));
  json_object_object_add (call->result, "stderr", dfs_clip_finish (err));
  dfs_json_set_int (call->result, "exit_code", result.exit_code);
  dfs_json_set_bool (call->result, "timed_out", result.timed_out);
  if (ran && result.timed_out)
    return refuse (error, "Command timed out after %us.", self->timeout);
  return ran && result.exit_code == 0;
}

static gboolean
read_file (Call *call, GError **error)
{
  gint64 first;
  gint64 last;
  const char *path = get_path (call, error);
  if (path == NULL || !get_line_number (call, "start_line", &first, error)
      || !get_line_number (call, "end_line", &last, error))
    return FALSE;
  g_autoptr (GBytes) text = dfs_agent_read (&call->tools->files, path, call->cancellable, error);
  if (text == NULL)
    return FALSE;

  first = MAX (first, 1);
  last = last != 0 ? last : G_MAXINT64;
  g_autoptr (DfsClip) clip = dfs_clip_new (call->tools->max_chars);
  gint64 total = dfs_text_number_lines (text, first, last, clip);
  if (first > 1 || last < total)
    dfs_json_set_int (call->result, "total_lines", total);
  if (first > MAX (total, 1))
    return refuse (
        error, "`start_line` is past the end of the file, which has %" G_GINT64_FORMAT " lines.",
        total);
  if (first > last)
    return refuse (error, "`start_line` is after `end_line`.");
  json_object_object_add (call->result, "content", dfs_clip_finish (clip));
  return TRUE;
}

static gboolean
set_message (Call *call, const char *verb, const char *path)
{
  g_autofree char *message = g_strjoin (" ", verb, path, NULL);
  dfs_json_set_string (call->result, "message", message);
  return TRUE;
}

static gboolean
write_file (Call *call, GError **error)
{
  const char *path = get_path (call, error);
  g_autoptr (GBytes) content = path != NULL ? get_text (call, "content", error) : NULL;
  return content != NULL
         && dfs_agent_write (&call->tools->files, path, content, NULL, call->cancellable, error)
         && set_message (call, "Wrote", path);
}

static gboolean
edit_once (Call *call, const char *path, GBytes *old_text, GBytes *new_text, GError **error)
{
  const DfsAgentFiles *files = &call->tools->files;
  g_autoptr (GBytes) before = dfs_agent_read (files, path, call->cancellable, error);
  if (before == NULL)
    return FALSE;
  gsize matches;
  g_autoptr (GBytes) after = dfs_text_replace (before, old_text, new_text, &matches);
  if (matches == 0)
    return refuse (error, "`old_string` is not in %s. Read the file, and copy the text exactly.",
                   path);
  if (matches > 1)
    return refuse (error,
                   "`old_string` is in %s %" G_GSIZE_FORMAT
                   " times. Add the text around it until it matches once.",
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
edit_file (Call *call, GError **error)
{
  const char *path = get_path (call, error);
  g_autoptr (GBytes) old_text = path != NULL ? get_text (call, "old_string", error) : NULL;
  g_autoptr (GBytes) new_text = old_text != NULL ? get_text (call, "new_string", error) : NULL;
  if (new_text == NULL)
    return FALSE;
  if (g_bytes_get_size (old_text) == 0)
    return refuse (error, "`old_string` must not be empty. WriteFile makes a new file.");
  if (!claim_path (call->tools, path, call->cancellable, error))
    return FALSE;

  g_autoptr (GError) failure = NULL;
  for (int attempt = 0; attempt < EDIT_ATTEMPTS; attempt++)
    {
      g_clear_error (&failure);
      edit_once (call, path, old_text, new_text, &failure);
      if (!g_error_matches (failure, DFS_ERRNO, EAGAIN))
        break;
    }
  release_path (call->tools, path);
  return failure == NULL ? set_message (call, "Edited", path) : dfs_propagate (error, &failure);
}

/* A member of a tool's arguments or of its result. Lists of them end with an empty one. */
typedef struct
{
  const char *name;
  const char *type;
  const char *description;
  gboolean required;
} Field;

#define PATH_FIELD                                                                                 \
  {                                                                                                \
    "path", "string", "Absolute, or relative to the working directory", TRUE                       \
  }

typedef struct
{
  const char *name;
  const char *description;
  const Field *arguments;
  const Field *results;
  /* May fail with no error, if the result says why. */
  gboolean (*call) (Call *call, GError **error);
  guint held_files; /* how many texts of a file in the sandbox it has in memory */
} Tool;

static const Field status_fields[] = {
  { "status", "string", "ok or error", TRUE },
  { "error", "string", "What went wrong", FALSE },
  { 0 },
};

static const Field message_fields[] = { { "message", "string", "What was done", FALSE }, { 0 } };

static const Tool tools[] = {
  {
      "Execute",
      "Runs a shell command in the sandbox. Each call is a new shell in the working directory, "
      "with no input. Files and background processes stay between calls.",
      (const Field[]){ { "command", "string", "A command line for bash, or else sh", TRUE },
                       { 0 } },
      (const Field[]){
          { "stdout", "string", "Its standard output", FALSE },
          { "stderr", "string", "Its standard error", FALSE },
          { "exit_code", "integer", "124 after a timeout; -1 if it is not known", FALSE },
          { "timed_out", "boolean", "Whether it was ended at the time limit", FALSE },
          { 0 },
      },
      execute,
      0,
  },
  {
      "ReadFile",
      "Reads a text file in the sandbox. Each line comes after its number and a tab, which are "
      "not part of the file. If the text is cut, ask for a range of lines.",
      (const Field[]){
          PATH_FIELD,
          { "start_line", "integer", "The first line to read, counted from 1", FALSE },
          { "end_line", "integer", "The last line to read", FALSE },
          { 0 },
      },
      (const Field[]){
          { "content", "string", "The numbered lines", FALSE },
          { "total_lines", "integer", "How many lines the file has, for a partial range", FALSE },
          { 0 },
      },
      read_file,
      1,
  },
  {
      "EditFile",
      "Replaces text in a file in the sandbox. The old text must be there exactly once. The file "
      "keeps its line ends and its mode.",
      (const Field[]){
          PATH_FIELD,
          { "old_string", "string", "The exact text to replace, without line numbers", TRUE },
          { "new_string", "string", "The text to put in its place", TRUE },
          { 0 },
      },
      message_fields,
      edit_file,
      2,
  },
  {
      "WriteFile",
      "Makes or overwrites a file in the sandbox, and makes its parent folders.",
      (const Field[]){ PATH_FIELD, { "content", "string", "The whole new text", TRUE }, { 0 } },
      message_fields,
      write_file,
      0,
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
add_fields (json_object *schema, const Field *fields)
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
add_schema (json_object *tool, const char *key, const Field *fields)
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
      "A command is ended after %u s, and each stream is cut at %u characters. For longer work, "
      "start it in the background with its output in a file.",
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
dfs_tools_has (const char *name)
{
  return find_tool (name) != NULL;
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
      dfs_json_set_int (result, "exit_code", EXIT_UNKNOWN);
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

static gboolean
call_in_turn (Call *call, const Tool *tool, GError **error)
{
  DfsTools *self = call->tools;
  if (!hold_files (self, tool->held_files, call->cancellable, error))
    return FALSE;
  gboolean ok = tool->call (call, error);
  DFS_LOCK (&self->lock);
  self->held_files -= tool->held_files;
  g_cond_broadcast (&self->released);
  return ok;
}

json_object *
dfs_tools_call (DfsTools *self, const char *name, json_object *arguments, GCancellable *cancellable)
{
  Call call = { self, arguments, dfs_tools_refuse (name, NULL), cancellable };
  g_autoptr (GError) error = NULL;
  if (call_in_turn (&call, find_tool (name), &error))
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
dfs_tools_new (DfsWorkspace *workspace, guint timeout)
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
  g_mutex_init (&self->lock);
  g_cond_init (&self->released);
  return self;
}

void
dfs_tools_free (DfsTools *self)
{
  g_hash_table_unref (self->editing);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->released);
  g_free (self);
}
