#include "cli/mcp/commands.h"

#include "base/duration.h"
#include "base/linked-cancellable.h"
#include "cli/mcp/text.h"
#include "cli/mount-link.h"
#include "pool/started-jobs.h"

enum
{
  NAME_DIGITS = 8,
  MAX_CHAR_BYTES = 4,
  MAX_LISTED_JOBS = 20,
};

struct DfsCommandTools
{
  DfsWorkspace *workspace;
  guint timeout;
  guint max_chars;
  GHashTable *env;

  GMutex lock;
  GHashTable
      *shown; /* each job's id, to the offset in each stream up to which the model has read */
};

DfsCommandTools *
dfs_command_tools_new (DfsWorkspace *workspace, guint timeout, guint max_chars, GHashTable *env)
{
  DfsCommandTools *self = g_new (DfsCommandTools, 1);
  *self =
      (DfsCommandTools){ workspace, timeout, max_chars, g_hash_table_ref (env),
                         .shown = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) };
  g_mutex_init (&self->lock);
  return self;
}

void
dfs_command_tools_free (DfsCommandTools *self)
{
  g_hash_table_unref (self->shown);
  g_hash_table_unref (self->env);
  g_mutex_clear (&self->lock);
  g_free (self);
}

/* Leaves @inout_seconds alone if there is none. */
static gboolean
get_timeout (const DfsToolCall *call, double *inout_seconds, GError **error)
{
  json_object *value = json_object_object_get (call->arguments, "timeout");
  return value == NULL
         || (dfs_duration_parse (json_object_get_string (value), inout_seconds)
             && *inout_seconds > 0 && *inout_seconds <= G_MAXINT32)
         || dfs_tool_refuse (error, "`timeout` must be a number of seconds above 0.");
}

static void
clip_output (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  DfsClip **clips = data;
  dfs_clip_append (clips[stream], bytes, size);
}

/* Completes @spec with the call's arguments. */
static DfsJob *
make_job (DfsCommandTools *self, const DfsToolCall *call, DfsJobSpec *spec, GError **error)
{
  spec->env = self->env;
  if (!dfs_tool_get_string (call, "command", &spec->command, error)
      || !dfs_tool_get_string (call, "cwd", &spec->cwd, error)
      || !get_timeout (call, &spec->timeout, error))
    return NULL;
  return dfs_job_new (spec, error);
}

static gboolean
run_to_end (DfsCommandTools *self, DfsToolCall *call, GError **error)
{
  g_autoptr (DfsClip) out = dfs_clip_new_with_end (self->max_chars);
  g_autoptr (DfsClip) err = dfs_clip_new_with_end (self->max_chars);
  DfsClip *clips[DFS_N_STREAMS] = { [DFS_STDOUT] = out, [DFS_STDERR] = err };
  DfsJobSpec spec = {
    .timeout = self->timeout, .kept_bytes = 1, .output = clip_output, .output_data = clips
  };
  g_autoptr (DfsJob) job = make_job (self, call, &spec, error);
  if (job == NULL)
    return FALSE;

  DfsJobResult result;
  gboolean ran = dfs_workspace_run (self->workspace, job, call->cancellable, error);
  if (!dfs_job_get_result (job, &result))
    result.exit_code = DFS_EXIT_UNKNOWN;
  json_object_object_add (call->result, "stdout", dfs_clip_finish (out));
  json_object_object_add (call->result, "stderr", dfs_clip_finish (err));
  dfs_json_set_int (call->result, "exit_code", result.exit_code);
  dfs_json_set_bool (call->result, "timed_out", result.timed_out);
  if (ran && result.timed_out)
    return dfs_tool_refuse (error, "Command timed out after %.10gs.", spec.timeout);
  return ran && result.exit_code == 0;
}

static gboolean
start (DfsCommandTools *self, DfsToolCall *call, GError **error)
{
  g_autofree char *digits = dfs_random_id (NAME_DIGITS);
  g_autofree char *name = g_strconcat ("job-", digits, NULL);
  DfsJobSpec spec = { .kind = DFS_JOB_STARTED, .name = name };
  g_autoptr (DfsJob) job = make_job (self, call, &spec, error);
  if (job == NULL || !dfs_workspace_run (self->workspace, job, call->cancellable, error))
    return FALSE;
  dfs_json_set_string (call->result, "job", name);
  return TRUE;
}

gboolean
dfs_command_tools_execute (DfsCommandTools *self, DfsToolCall *call, GError **error)
{
  return dfs_json_get_bool (call->arguments, "background") ? start (self, call, error)
                                                           : run_to_end (self, call, error);
}

typedef struct
{
  DfsSandbox *sandbox;
  const DfsStarted *job;
  DfsStream stream;
  DfsClip *clip;
  guint64 offset;
} Reading;

static gboolean
read_up_to (Reading *self, guint64 end, GCancellable *cancellable, GError **error)
{
  while (self->offset < end)
    {
      g_autoptr (GBytes) bytes =
          dfs_sandbox_read_started (self->sandbox, self->job, self->stream, &self->offset,
                                    end - self->offset, cancellable, error);
      if (bytes == NULL || g_bytes_get_size (bytes) == 0)
        return bytes != NULL;
      dfs_clip_append (self->clip, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
      self->offset += g_bytes_get_size (bytes);
    }
  return TRUE;
}

/* The middle of a long log is never fetched. */
static gboolean
read_new (Reading *self, guint max_chars, GCancellable *cancellable, GError **error)
{
  guint64 end = self->job->end[self->stream];
  guint64 edge = (guint64) MAX_CHAR_BYTES * max_chars;
  self->offset = MAX (self->offset, self->job->first[self->stream]);
  if (!read_up_to (self, MIN (end, self->offset + edge), cancellable, error))
    return FALSE;
  if (self->offset + edge < end)
    {
      dfs_clip_skip (self->clip, end - edge - self->offset);
      self->offset = end - edge;
    }
  return read_up_to (self, end, cancellable, error);
}

/* Returns: (transfer none) */
static guint64 *
find_offsets (DfsCommandTools *self, const DfsStarted *job)
{
  DFS_ASSERT_LOCKED (&self->lock);
  if (!g_hash_table_contains (self->shown, job->id))
    g_hash_table_insert (self->shown, g_strdup (job->id), g_new0 (guint64, DFS_N_STREAMS));
  return g_hash_table_lookup (self->shown, job->id);
}

static gboolean
report (DfsCommandTools *self, DfsToolCall *call, DfsSandbox *sandbox, const DfsStarted *job,
        GError **error)
{
  guint64 offsets[DFS_N_STREAMS];
  g_mutex_lock (&self->lock);
  memcpy (offsets, find_offsets (self, job), sizeof offsets);
  g_mutex_unlock (&self->lock);
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    {
      g_autoptr (DfsClip) clip = dfs_clip_new_with_end (self->max_chars);
      Reading reading = { sandbox, job, stream, clip, offsets[stream] };
      if (!read_new (&reading, self->max_chars, call->cancellable, error))
        return FALSE;
      offsets[stream] = reading.offset;
      json_object_object_add (call->result, stream == DFS_STDOUT ? "stdout" : "stderr",
                              dfs_clip_finish (clip));
    }
  dfs_json_set_string (call->result, "state", dfs_started_status_name (job));
  if (job->status != DFS_STARTED_RUNNING)
    dfs_json_set_int (call->result, "exit_code", job->exit_code);
  DFS_LOCK (&self->lock);
  memcpy (find_offsets (self, job), offsets, sizeof offsets);
  return TRUE;
}

/* Reaching the timeout is not an error. */
static gboolean
wait_for (DfsSandbox *sandbox, const char *name, double seconds, GCancellable *cancellable,
          GError **error)
{
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_SECONDS (seconds));
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsStarted) job =
      dfs_sandbox_wait_started (sandbox, name, dfs_linked_cancellable_get (stop), &failure);
  return job != NULL
         || (dfs_error_is_cancelled (failure) && !g_cancellable_is_cancelled (cancellable))
         || dfs_propagate (error, &failure);
}

static gboolean
refuse_unknown_job (GPtrArray *jobs, const char *name, GError **error)
{
  if (jobs->len == 0)
    return dfs_tool_refuse (
        error, "There is no job '%.100s', and no other. Execute with `background` starts one.",
        name);
  g_autoptr (GString) names = g_string_new (NULL);
  for (guint i = 0; i < MIN (jobs->len, MAX_LISTED_JOBS); i++)
    {
      const DfsStarted *job = jobs->pdata[i];
      g_string_append_printf (names, "%s%s (%s)", i > 0 ? ", " : "", job->name,
                              dfs_started_status_name (job));
    }
  if (jobs->len > MAX_LISTED_JOBS)
    g_string_append_printf (names, " and %u more", jobs->len - MAX_LISTED_JOBS);
  return dfs_tool_refuse (error, "There is no job '%.100s'. The jobs are: %s.", name, names->str);
}

/* The usual remedy for an unknown job names things that a model cannot see. */
static DfsStarted *
find_job (DfsSandbox *sandbox, const char *name, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  DfsStarted *job = dfs_sandbox_look_at_started (sandbox, name, cancellable, &failure);
  g_autoptr (GPtrArray) jobs = dfs_error_is (failure, DFS_ERROR_NOT_FOUND)
                                   ? dfs_sandbox_list_started (sandbox, cancellable, NULL)
                                   : NULL;
  if (jobs != NULL)
    refuse_unknown_job (jobs, name, error);
  else if (job == NULL)
    dfs_propagate (error, &failure);
  return job;
}

gboolean
dfs_command_tools_job (DfsCommandTools *self, DfsToolCall *call, GError **error)
{
  static const char *const actions[] = { "read", "wait", "kill", NULL };
  g_autofree char *action =
      g_ascii_strdown (dfs_json_get_string (call->arguments, "action") ?: "read", -1);
  const char *name;
  double timeout = self->timeout;
  if (!dfs_tool_get_string (call, "job", &name, error) || !get_timeout (call, &timeout, error))
    return FALSE;
  if (!g_strv_contains (actions, action))
    return dfs_tool_refuse (error, "`action` must be read, wait or kill.");
  DfsSandbox *sandbox = dfs_workspace_get_sandbox (self->workspace, call->cancellable, error);
  g_autoptr (DfsStarted) job =
      sandbox != NULL ? find_job (sandbox, name, call->cancellable, error) : NULL;
  if (job != NULL && job->status == DFS_STARTED_RUNNING && !g_str_equal (action, "read"))
    {
      g_clear_pointer (&job, dfs_started_unref);
      if (g_str_equal (action, "wait") ? wait_for (sandbox, name, timeout, call->cancellable, error)
                                       : dfs_sandbox_kill (sandbox, name, call->cancellable, error))
        job = find_job (sandbox, name, call->cancellable, error);
    }
  if (job != NULL)
    dfs_mount_link_refresh (dfs_sandbox_get_pool (sandbox), sandbox, DFS_VERB_CHANGES_FILES);
  return job != NULL && report (self, call, sandbox, job, error);
}
