/* A command that goes through a sandbox's ctl. When we die, the mount ends the job. */
#include "cli/launch.h"
#include "cli/mount.h"
#include "cli/streams.h"
#include "cli/tty.h"

#include <errno.h>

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
resize (DfsTerminalSize size, gpointer control)
{
  g_autoptr (json_object) line = json_object_new_object ();
  set_size (line, size);
  dfs_control_send (control, line, NULL);
}

static json_object *
request_new (const DfsInvocation *invocation, const char *cwd)
{
  json_object *request = json_object_new_object ();
  set_raw (request, "op", "exec");
  set_raw (request, "command", invocation->command);
  dfs_json_set_bool (request, "stream", TRUE);
  if (cwd != NULL)
    set_raw (request, "cwd", cwd);
  if (invocation->timeout > 0)
    json_object_object_add (request, "timeout", json_object_new_double (invocation->timeout));
  if (invocation->terminal)
    {
      dfs_json_set_bool (request, "tty", TRUE);
      dfs_json_set_string (request, "name", invocation->name);
      set_size (request, dfs_tty_get_size ());
    }

  json_object *env = dfs_json_add_object (request, "env");
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, invocation->env);
  for (gpointer name, value; g_hash_table_iter_next (&iter, &name, &value);)
    set_raw (env, name, value);
  return request;
}

static void
set_input (json_object *line, GBytes *bytes)
{
  g_autofree char *text =
      g_base64_encode (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
  set_raw (line, "stdin_base64", text);
}

static gboolean
feed (GBytes *bytes, G_GNUC_UNUSED GCancellable *stop, gpointer data)
{
  g_autoptr (json_object) line = json_object_new_object ();
  if (bytes != NULL)
    set_input (line, bytes);
  else
    json_object_object_add (line, "stdin", NULL);
  return dfs_control_send (data, line, NULL);
}

static gboolean
print_stream (json_object *line, const char *name, int fd, GError **error)
{
  json_object *text = dfs_json_get (line, name, json_type_string);
  if (text != NULL)
    return dfs_stream_write (fd, json_object_get_string (text), json_object_get_string_len (text),
                             NULL, error);

  g_autofree char *key = g_strconcat (name, "_base64", NULL);
  const char *encoded = dfs_json_get_string (line, key);
  gsize size = 0;
  g_autofree guchar *bytes = encoded != NULL ? g_base64_decode (encoded, &size) : NULL;
  return dfs_stream_write (fd, bytes, size, NULL, error);
}

static gboolean
print_until_result (DfsControl *control, int *out_status, GError **error)
{
  for (;;)
    {
      g_autoptr (json_object) line = dfs_control_receive (control, error);
      if (line == NULL || !print_stream (line, "stdout", STDOUT_FILENO, error)
          || !print_stream (line, "stderr", STDERR_FILENO, error))
        return FALSE;
      if (dfs_json_get_bool (line, "ok"))
        {
          *out_status = (int) dfs_json_get_int (line, "exit_code", DFS_EXIT_NOT_RUN);
          return TRUE;
        }
    }
}

static int
follow (DfsControl *control, const DfsInvocation *invocation)
{
  /* It is less than the mount queues, so this cannot wait for output that nobody reads yet. */
  if (invocation->open_input && g_bytes_get_size (invocation->input) > 0)
    feed (invocation->input, NULL, control);
  g_autoptr (GError) error = NULL;
  if (invocation->terminal)
    {
      dfs_tty_restore_on_signals ();
      dfs_tty_begin (resize, control, &error);
    }
  g_autoptr (DfsInputPump) pump = invocation->open_input && error == NULL
                                      ? dfs_input_pump_new (invocation, feed, control, &error)
                                      : NULL;

  int status = DFS_EXIT_NOT_RUN;
  gboolean ended = error == NULL && print_until_result (control, &status, &error);
  dfs_tty_end (!ended || status == DFS_EXIT_TIMED_OUT);
  if (ended)
    return status;
  dfs_complain (error);
  /* The job may live, and then the pump's write ends only with the process. */
  _exit (DFS_EXIT_NOT_RUN);
}

static DfsControl *
start (DfsInvocation *invocation, const char *directory, GError **error)
{
  g_autofree char *cwd = NULL;
  g_autofree char *sandbox = locate (directory, &cwd, error);
  g_autoptr (DfsControl) control = sandbox != NULL ? dfs_control_open (sandbox, error) : NULL;
  if (control == NULL || !dfs_invocation_take_input (invocation, error))
    return NULL;

  g_autoptr (json_object) request = request_new (invocation, cwd);
  if (invocation->open_input)
    dfs_json_set_bool (request, "stdin", TRUE);
  else
    set_input (request, invocation->input);
  return dfs_control_request (control, request, error) ? g_steal_pointer (&control) : NULL;
}

int
dfs_launch_through_mount (DfsInvocation *invocation, const char *directory)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsControl) control = start (invocation, directory, &error);
  if (control != NULL)
    return follow (control, invocation);
  dfs_complain (error);
  return DFS_EXIT_NOT_RUN;
}
