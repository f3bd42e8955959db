#include <errno.h>

#include "base/config/variables.h"
#include "job/private.h"

enum
{
  MAX_QUEUED_INPUT = 4 << 20,
  MAX_TIMEOUT_SECONDS = 366 * 24 * 3600,
  SHOWN_COMMAND_BYTES = 200,
  STARTED_COMMAND_BYTES = 4096,
  USUAL_ROWS = 24,
  USUAL_COLUMNS = 80,
};

DfsJob *
dfs_job_new (const DfsJobSpec *spec, GError **error)
{
  if (!dfs_variables_check (spec->env, error))
    return NULL;
  if (!(spec->timeout >= 0 && spec->timeout <= MAX_TIMEOUT_SECONDS))
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give a number of seconds, up to a year",
                "The timeout is out of range");
      return NULL;
    }
  if (spec->cwd != NULL && strlen (spec->cwd) >= PATH_MAX)
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give a shorter path",
                "The working directory has more than %d bytes", PATH_MAX - 1);
      return NULL;
    }

  DfsJob *self = g_atomic_rc_box_new0 (DfsJob);
  self->id = dfs_random_id (DFS_JOB_ID_DIGITS);
  self->kind = spec->kind;
  self->traits = dfs_job_kind_get_traits (spec->kind);
  self->name = g_strdup (spec->name);
  self->size =
      (DfsTerminalSize){ spec->size.rows ?: USUAL_ROWS, spec->size.columns ?: USUAL_COLUMNS };
  self->port = spec->port;
  self->internal = spec->internal;
  self->command = g_strdup (spec->command ?: "");
  self->cwd = g_strdup (spec->cwd);
  self->env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (self->env, spec->env);
  self->timeout = spec->timeout;
  self->kept_bytes =
      spec->kept_bytes != 0 ? MIN (spec->kept_bytes, DFS_JOB_KEPT_BYTES) : DFS_JOB_KEPT_BYTES;
  self->output = spec->output;
  self->output_data = spec->output_data;
  self->mtime = dfs_real_time ();
  self->started = self->mtime / G_USEC_PER_SEC;
  self->input_open = spec->open_input;
  self->input = spec->input != NULL ? g_bytes_unref_to_array (g_bytes_ref (spec->input))
                                    : g_byte_array_new ();
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    self->kept[stream] = dfs_output_new (spec->spill_dir);
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  return self;
}

DfsJob *
dfs_job_ref (DfsJob *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
job_clear (gpointer data)
{
  DfsJob *self = data;
  g_free (self->id);
  g_free (self->name);
  g_free (self->command);
  g_free (self->script);
  g_free (self->cwd);
  g_hash_table_unref (self->env);
  g_byte_array_unref (self->input);
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    dfs_output_unref (self->kept[stream]);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->changed);
}

void
dfs_job_unref (DfsJob *self)
{
  g_atomic_rc_box_release_full (self, job_clear);
}

const char *
dfs_job_get_command (DfsJob *self)
{
  return self->command;
}

const char *
dfs_job_get_id (DfsJob *self)
{
  return self->id;
}

gboolean
dfs_job_is_internal (DfsJob *self)
{
  return self->internal;
}

void
dfs_job_add_default_variables (DfsJob *self, GHashTable *env)
{
  g_autoptr (GHashTable) own = self->env;
  self->env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (self->env, env);
  dfs_variables_add (self->env, own);
}

json_object *
dfs_job_describe (DfsJob *self)
{
  if (self->internal)
    return NULL;
  json_object *members = json_object_new_object ();
  dfs_json_set_string (members, "id", self->id);
  if (self->name != NULL)
    dfs_json_set_string (members, "name", self->name);
  dfs_json_set_string (members, "command", self->command);
  if (self->cwd != NULL)
    dfs_json_set_string (members, "cwd", self->cwd);
  return members;
}

const DfsJobTraits *
dfs_job_get_traits (DfsJob *self)
{
  return self->traits;
}

DfsTerminalSize
dfs_job_get_size (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  return self->size;
}

char *
dfs_job_dup_cwd (DfsJob *self, DfsProbe *probe)
{
  const char *cwd = self->cwd ?: "";
  return g_path_is_absolute (cwd) ? g_strdup (cwd) : g_build_filename (probe->root, cwd, NULL);
}

char *
dfs_job_dup_command_start (DfsJob *self)
{
  return g_strndup (self->command,
                    self->name != NULL ? STARTED_COMMAND_BYTES : SHOWN_COMMAND_BYTES);
}

gboolean
dfs_job_feed (DfsJob *self, GBytes *bytes, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (bytes != NULL && self->input->len >= MAX_QUEUED_INPUT)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  if (self->closed || !self->input_open)
    return dfs_fail_errno (error, EPIPE, "Job %s takes no more input", self->id);

  /* Closing a terminal's input would hang it up, so it gets Ctrl-D. */
  if (bytes != NULL)
    g_byte_array_append (self->input, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
  else if (self->traits->on_pty)
    g_byte_array_append (self->input, (const guint8 *) "\4", 1);
  else
    self->input_open = FALSE;
  g_cond_broadcast (&self->changed);
  return TRUE;
}

gboolean
dfs_job_has_queued_input (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  return self->input->len > 0;
}

gboolean
dfs_job_wait_for_input (DfsJob *self, gint64 deadline)
{
  DFS_LOCK (&self->lock);
  while (!self->closed && self->input_open && self->input->len == 0
         && dfs_monotonic_time () < deadline)
    dfs_cond_wait (&self->changed, &self->lock, deadline, NULL, NULL);
  return !self->closed;
}

GBytes *
dfs_job_take_input (DfsJob *self, gsize most, gboolean *out_last)
{
  DFS_ASSERT_LOCKED (&self->lock);
  GByteArray *all = self->input;
  self->input = g_byte_array_new ();
  if (all->len > most)
    g_byte_array_append (self->input, all->data + most, all->len - most);
  g_cond_broadcast (&self->changed);
  *out_last = !self->input_open && self->input->len == 0;
  return g_byte_array_free_to_bytes (g_byte_array_set_size (all, MIN (all->len, most)));
}

void
dfs_job_close (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  self->closed = TRUE;
  g_free (g_byte_array_steal (self->input, NULL));
  g_cond_broadcast (&self->changed);
}

void
dfs_job_note_sent (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  self->sent = TRUE;
}

gboolean
dfs_job_was_sent (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  return self->sent;
}

void
dfs_job_add_output (DfsJob *self, DfsStream stream, const void *bytes, gsize size)
{
  if (size == 0)
    return;
  DfsOutput *kept = self->kept[stream];
  dfs_output_append (kept, bytes, MIN (size, self->kept_bytes - dfs_output_get_size (kept)));
  g_mutex_lock (&self->lock);
  self->mtime = dfs_real_time ();
  g_mutex_unlock (&self->lock);
  if (self->output != NULL)
    self->output (stream, bytes, size, self->output_data);
}

void
dfs_job_end (DfsJob *self, const DfsJobResult *result)
{
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    dfs_output_end (self->kept[stream]);
  DFS_LOCK (&self->lock);
  self->result = *result;
  self->ended = TRUE;
  self->mtime = dfs_real_time ();
}

double
dfs_job_get_timeout (DfsJob *self)
{
  return self->timeout;
}

void
dfs_job_time_out (DfsJob *self)
{
  dfs_job_end (self, &(DfsJobResult){ .exit_code = DFS_EXIT_TIMED_OUT, .timed_out = TRUE });
}

DfsOutput *
dfs_job_get_output (DfsJob *self, DfsStream stream)
{
  return self->kept[stream];
}

gint64
dfs_job_get_mtime (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  return self->mtime;
}

gboolean
dfs_job_get_result (DfsJob *self, DfsJobResult *out_result)
{
  DFS_LOCK (&self->lock);
  *out_result = self->result;
  return self->ended;
}
