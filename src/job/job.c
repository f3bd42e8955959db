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
  self->spec = *spec;
  self->traits = dfs_job_kind_get_traits (spec->kind);
  self->spec.name = g_strdup (spec->name);
  self->size =
      (DfsTerminalSize){ spec->size.rows ?: USUAL_ROWS, spec->size.columns ?: USUAL_COLUMNS };
  self->spec.command = g_strdup (spec->command ?: "");
  self->spec.cwd = g_strdup (spec->cwd);
  self->spec.env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (self->spec.env, spec->env);
  self->spec.kept_bytes = MIN (spec->kept_bytes ?: G_MAXSIZE, DFS_JOB_KEPT_BYTES);
  self->spec.input = NULL;
  self->spec.spill_dir = NULL;
  self->mtime = dfs_real_time ();
  self->started = self->mtime / G_USEC_PER_SEC;
  self->input_open = spec->open_input;
  self->input = spec->input != NULL ? g_bytes_ref (spec->input) : g_bytes_new (NULL, 0);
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
  g_free ((char *) self->spec.name);
  g_free ((char *) self->spec.command);
  g_free (self->script);
  g_free ((char *) self->spec.cwd);
  g_hash_table_unref (self->spec.env);
  g_bytes_unref (self->input);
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
dfs_job_get_id (DfsJob *self)
{
  return self->id;
}

void
dfs_job_add_default_variables (DfsJob *self, GHashTable *env)
{
  g_autoptr (GHashTable) own = self->spec.env;
  self->spec.env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  dfs_variables_add (self->spec.env, env);
  dfs_variables_add (self->spec.env, own);
}

const DfsJobSpec *
dfs_job_get_spec (DfsJob *self)
{
  return &self->spec;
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
  const char *cwd = self->spec.cwd ?: "";
  return g_path_is_absolute (cwd) ? g_strdup (cwd) : g_build_filename (probe->root, cwd, NULL);
}

char *
dfs_job_dup_command_start (DfsJob *self)
{
  return g_strndup (self->spec.command,
                    self->spec.name != NULL ? STARTED_COMMAND_BYTES : SHOWN_COMMAND_BYTES);
}

gboolean
dfs_job_feed (DfsJob *self, GBytes *bytes, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (bytes != NULL && g_bytes_get_size (self->input) >= MAX_QUEUED_INPUT)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return FALSE;
  if (self->closed || !self->input_open)
    return dfs_fail_errno (error, EPIPE, "Job %s takes no more input", self->id);

  /* Closing a terminal's input would hang it up, so it gets Ctrl-D. */
  if (bytes != NULL || self->traits->on_pty)
    {
      gsize size = 1;
      const void *data = bytes != NULL ? g_bytes_get_data (bytes, &size) : "\4";
      GByteArray *all = g_bytes_unref_to_array (self->input);
      self->input = g_byte_array_free_to_bytes (g_byte_array_append (all, data, size));
    }
  else
    self->input_open = FALSE;
  g_cond_broadcast (&self->changed);
  return TRUE;
}

gboolean
dfs_job_has_queued_input (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  return g_bytes_get_size (self->input) > 0;
}

gboolean
dfs_job_wait_for_input (DfsJob *self, gint64 deadline)
{
  DFS_LOCK (&self->lock);
  while (!self->closed && self->input_open && g_bytes_get_size (self->input) == 0
         && dfs_monotonic_time () < deadline)
    dfs_cond_wait (&self->changed, &self->lock, deadline, NULL, NULL);
  return !self->closed;
}

GBytes *
dfs_job_take_input (DfsJob *self, gsize most, gboolean *out_last)
{
  DFS_ASSERT_LOCKED (&self->lock);
  g_autoptr (GBytes) all = self->input;
  gsize size = MIN (most, g_bytes_get_size (all));
  gsize rest = g_bytes_get_size (all) - size;
  self->input = rest > 0 ? g_bytes_new_from_bytes (all, size, rest) : g_bytes_new (NULL, 0);
  g_cond_broadcast (&self->changed);
  *out_last = !self->input_open && rest == 0;
  return g_bytes_new_from_bytes (all, 0, size);
}

void
dfs_job_close (DfsJob *self)
{
  DFS_LOCK (&self->lock);
  self->closed = TRUE;
  gboolean was_last;
  g_bytes_unref (dfs_job_take_input (self, G_MAXSIZE, &was_last));
}

gboolean
dfs_job_was_sent (DfsJob *self)
{
  return self->sent;
}

void
dfs_job_add_output (DfsJob *self, DfsStream stream, const void *bytes, gsize size)
{
  if (size == 0)
    return;
  DfsOutput *kept = self->kept[stream];
  dfs_output_append (kept, bytes, MIN (size, self->spec.kept_bytes - dfs_output_get_size (kept)));
  self->mtime = dfs_real_time ();
  if (self->spec.output != NULL)
    self->spec.output (stream, bytes, size, self->spec.output_data);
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

DfsOutput *
dfs_job_get_output (DfsJob *self, DfsStream stream)
{
  return self->kept[stream];
}

gint64
dfs_job_get_mtime (DfsJob *self)
{
  return self->mtime;
}

gboolean
dfs_job_get_result (DfsJob *self, DfsJobResult *out_result)
{
  DFS_LOCK (&self->lock);
  *out_result = self->result;
  return self->ended;
}
