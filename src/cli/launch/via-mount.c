/* Runs a job through the ctl file of a mounted sandbox. */
#include "cli/interrupt.h"
#include "cli/launch/backend.h"
#include "cli/mount.h"

#include <errno.h>

typedef struct
{
  DfsLaunchBackend backend;
  DfsControl *control;
  char *directory; /* the sandbox's */
  char *cwd;       /* nullable */
  char *job_id;
  DfsOutputFunc output;
  gpointer output_data;
} ViaMount;

/* The parts of a path in a mount: /pools/POOL/SANDBOX/files/REST. */
enum
{
  PART_POOLS = 1,
  PART_POOL,
  PART_SANDBOX,
  PART_FILES,
  PART_REST,
  N_PARTS,
};

/* Returns: (transfer full): the sandbox's directory. @out_cwd stays %NULL at its root. */
static char *
locate (const char *directory, char **out_cwd, GError **error)
{
  g_autofree char *path = realpath (directory, NULL);
  if (path == NULL)
    {
      dfs_fail_errno (error, errno, "Cannot find the directory %s", directory);
      return NULL;
    }
  g_autofree char *mount = dfs_mount_find (path);
  g_auto (GStrv) parts = g_strsplit (mount != NULL ? path + strlen (mount) : "", "/", N_PARTS);
  guint count = g_strv_length (parts);
  if (count <= PART_SANDBOX || !dfs_name_is_valid (parts[PART_SANDBOX])
      || (count > PART_FILES && !g_str_equal (parts[PART_FILES], "files")))
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                "Change to MOUNTPOINT/pools/POOL/SANDBOX/files or below, or name it with -C; "
                "--sandbox POOL/NAME and 'differently run' need no mount",
                "%s is not a directory of a mounted sandbox", path);
      return NULL;
    }
  *out_cwd = count > PART_REST ? g_strdup (parts[PART_REST]) : NULL;
  return g_build_filename (mount, parts[PART_POOLS], parts[PART_POOL], parts[PART_SANDBOX], NULL);
}

/* Unlike dfs_json_set_string(), this keeps bytes that are not UTF-8. */
static void
set_raw (json_object *object, const char *key, const char *value)
{
  json_object_object_add (object, key, json_object_new_string (value));
}

static void
set_size (json_object *line, DfsTerminalSize size)
{
  if (size.rows == 0)
    return;
  dfs_json_set_int (line, "rows", size.rows);
  dfs_json_set_int (line, "cols", size.columns);
}

static void
set_input (json_object *line, GBytes *bytes)
{
  g_autofree char *text =
      g_base64_encode (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
  set_raw (line, "stdin_base64", text);
}

/* Nothing else ends a wait on the mount. The mount then ends the job. */
static void
die_of_signal (G_GNUC_UNUSED GCancellable *interrupted, G_GNUC_UNUSED gpointer data)
{
  dfs_tty_end (TRUE);
  dfs_interrupt_reraise ();
}

static gboolean
receive_job_id (ViaMount *self, GError **error)
{
  g_autoptr (json_object) line = dfs_control_receive (self->control, error);
  self->job_id = g_strdup (dfs_json_get_string (line, "id"));
  return line != NULL;
}

static gboolean
start (DfsLaunchBackend *backend, const DfsJobSpec *spec, GError **error)
{
  ViaMount *self = (ViaMount *) backend;
  self->output = spec->output;
  self->output_data = spec->output_data;

  g_autoptr (json_object) request = json_object_new_object ();
  set_raw (request, "op", "exec");
  set_raw (request, "command", spec->command);
  dfs_json_set_bool (request, "stream", TRUE);
  dfs_json_set_bool (request, "announce", TRUE);
  dfs_json_set_bool (request, "stdin", spec->open_input);
  set_input (request, spec->input);
  g_autofree char *cwd = g_path_is_absolute (spec->cwd ?: "")
                             ? g_strdup (spec->cwd)
                             : g_build_filename (self->cwd ?: "", spec->cwd, NULL);
  set_raw (request, "cwd", cwd);
  if (spec->timeout > 0)
    json_object_object_add (request, "timeout", json_object_new_double (spec->timeout));
  if (spec->kind == DFS_JOB_TERMINAL)
    {
      dfs_json_set_bool (request, "tty", TRUE);
      dfs_json_set_string (request, "name", spec->name);
      set_size (request, spec->size);
      dfs_tty_restore_on_signals ();
    }
  else
    dfs_interrupt_block_in_thread ();

  json_object *env = dfs_json_add_object (request, "env");
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, spec->env);
  for (gpointer name, value; g_hash_table_iter_next (&iter, &name, &value);)
    set_raw (env, name, value);
  return dfs_control_request (self->control, request, error) && receive_job_id (self, error);
}

static gboolean
feed (GBytes *bytes, G_GNUC_UNUSED GCancellable *stop, gpointer data)
{
  g_autoptr (json_object) line = json_object_new_object ();
  if (bytes != NULL)
    set_input (line, bytes);
  else
    json_object_object_add (line, "stdin", NULL);
  return dfs_control_send (((ViaMount *) data)->control, line, NULL);
}

static void
resize (DfsTerminalSize size, gpointer data)
{
  g_autoptr (json_object) line = json_object_new_object ();
  set_size (line, size);
  dfs_control_send (((ViaMount *) data)->control, line, NULL);
}

/* It needs a descriptor of its own, since a write of input may be blocked on the job's. */
static gboolean
send_signal (DfsLaunchBackend *backend, int number, G_GNUC_UNUSED GCancellable *cancellable)
{
  ViaMount *self = (ViaMount *) backend;
  dfs_interrupt_block_in_thread ();
  DfsControl *control = dfs_control_open (self->directory, NULL);
  if (control == NULL)
    return FALSE;
  g_autoptr (json_object) line = json_object_new_object ();
  dfs_json_set_string (line, "op", "kill");
  dfs_json_set_string (line, "id", self->job_id);
  dfs_json_set_int (line, "signal", number);
  g_autoptr (json_object) result =
      dfs_control_send (control, line, NULL) ? dfs_control_receive (control, NULL) : NULL;
  dfs_control_free (control);
  return result != NULL;
}

static void
pass_output (ViaMount *self, json_object *line, const char *name, DfsStream stream)
{
  json_object *text = dfs_json_get (line, name, json_type_string);
  if (text != NULL)
    self->output (stream, json_object_get_string (text), json_object_get_string_len (text),
                  self->output_data);

  g_autofree char *key = g_strconcat (name, "_base64", NULL);
  const char *encoded = dfs_json_get_string (line, key);
  gsize size = 0;
  g_autofree guchar *bytes = encoded != NULL ? g_base64_decode (encoded, &size) : NULL;
  if (bytes != NULL)
    self->output (stream, bytes, size, self->output_data);
}

static gboolean
wait_for_end (DfsLaunchBackend *backend, DfsJobResult *out_result, GError **error)
{
  ViaMount *self = (ViaMount *) backend;
  while (!g_cancellable_set_error_if_cancelled (backend->interrupted, error))
    {
      g_autoptr (json_object) line = dfs_control_receive (self->control, error);
      if (line == NULL)
        return FALSE;
      if (dfs_json_get_bool (line, "ok"))
        {
          out_result->exit_code = (int) dfs_json_get_int (line, "exit_code", DFS_EXIT_NOT_RUN);
          out_result->timed_out = dfs_json_get_bool (line, "timed_out");
          return TRUE;
        }
      pass_output (self, line, "stdout", DFS_STDOUT);
      pass_output (self, line, "stderr", DFS_STDERR);
    }
  return FALSE;
}

static json_object *
describe (DfsLaunchBackend *backend)
{
  return dfs_control_ref_result (((ViaMount *) backend)->control);
}

static void
via_mount_free (DfsLaunchBackend *backend)
{
  ViaMount *self = (ViaMount *) backend;
  dfs_control_free (self->control);
  g_free (self->directory);
  g_free (self->job_id);
  g_free (self->cwd);
  g_free (self);
}

DfsLaunchBackend *
dfs_launch_backend_via_mount (const char *directory, GError **error)
{
  g_autofree char *cwd = NULL;
  g_autofree char *sandbox = locate (directory, &cwd, error);
  GCancellable *interrupted = sandbox != NULL ? dfs_interrupt_catch (error) : NULL;
  if (interrupted == NULL)
    return NULL;
  g_cancellable_connect (interrupted, G_CALLBACK (die_of_signal), NULL, NULL);
  DfsControl *control = dfs_control_open (sandbox, error);
  if (control == NULL)
    return NULL;
  ViaMount *self = g_new (ViaMount, 1);
  *self = (ViaMount){ { .interrupted = interrupted,
                        .feed_can_hang = TRUE,
                        .start = start,
                        .feed = feed,
                        .resize = resize,
                        .signal = send_signal,
                        .wait = wait_for_end,
                        .describe = describe,
                        .free = via_mount_free },
                      .control = control,
                      .directory = g_steal_pointer (&sandbox),
                      .cwd = g_steal_pointer (&cwd) };
  return &self->backend;
}
