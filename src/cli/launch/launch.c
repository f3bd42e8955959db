#include "cli/launch/launch.h"

#include "cli/interrupt.h"
#include "cli/launch/backend.h"
#include "cli/launch/capture.h"
#include "cli/launch/signals.h"
#include "cli/streams.h"
#include "cli/target.h"

#include <errno.h>
#include <signal.h>

static void
print_output (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  DfsLaunchBackend *backend = data;
  g_autoptr (GError) error = NULL;
  if (dfs_stream_write (stream == DFS_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes, size,
                        backend->interrupted, &error))
    return;
  /* The signal may have ended our reader too, which must not cut the job's handler short. */
  if (dfs_interrupt_has_diverted ())
    return;
  if (g_error_matches (error, DFS_ERRNO, EPIPE))
    dfs_interrupt (SIGPIPE);
  else
    dfs_complain (error);
  g_cancellable_cancel (backend->interrupted);
}

static gboolean
start (DfsLaunchBackend *backend, DfsInvocation *invocation, DfsCapture *capture, GError **error)
{
  if (!dfs_invocation_take_input (invocation, error))
    return FALSE;
  const DfsJobSpec spec = {
    .kind = invocation->terminal ? DFS_JOB_TERMINAL : DFS_JOB_EXEC,
    .name = invocation->name,
    .size = invocation->terminal ? dfs_tty_get_size () : (DfsTerminalSize){ 0 },
    .command = invocation->command,
    .cwd = invocation->cwd,
    .env = invocation->env,
    .input = invocation->input,
    .open_input = invocation->open_input,
    .timeout = invocation->timeout,
    .kept_bytes = 1,
    .output = capture != NULL ? dfs_capture_append : print_output,
    .output_data = capture != NULL ? (gpointer) capture : backend,
  };
  return backend->start (backend, &spec, error)
         && (!invocation->terminal || dfs_tty_begin (backend->resize, backend, error));
}

/* @backend and @error are nullable. */
static gboolean
print_result (DfsCapture *capture, DfsLaunchBackend *backend, const GError *error)
{
  g_autoptr (json_object) result = backend != NULL ? backend->describe (backend) : NULL;
  if (error != NULL && (result == NULL || dfs_json_get_bool (result, "ok")))
    {
      json_object_put (result);
      result = dfs_result_new ();
      dfs_result_set_error (result, error);
    }
  return dfs_capture_print (capture, result);
}

/* On a terminal, Ctrl-C is a key, and a signal hangs up as it does with ssh. */
static gboolean
wait_for_end (DfsLaunchBackend *backend, gboolean terminal, DfsJobResult *out_result,
              GError **error)
{
  if (terminal)
    return backend->wait (backend, out_result, error);
  DfsSignalForwarder *forwarder = dfs_signal_forwarder_new (backend);
  gboolean ended = backend->wait (backend, out_result, error);
  dfs_signal_forwarder_finish (forwarder, ended ? out_result : NULL);
  return ended;
}

/* Frees @backend. If that is %NULL, @error says why. */
static int
launch (DfsInvocation *invocation, DfsLaunchBackend *backend, GError **error)
{
  g_autoptr (DfsCapture) capture = invocation->as_json ? dfs_capture_new () : NULL;
  gboolean started = backend != NULL && start (backend, invocation, capture, error);
  DfsInputPump *pump = started && invocation->open_input
                           ? dfs_input_pump_new (invocation, backend->feed, backend, error)
                           : NULL;
  DfsJobResult result = { 0 };
  gboolean ended =
      started && *error == NULL && wait_for_end (backend, invocation->terminal, &result, error);
  dfs_tty_end (!ended || result.timed_out);
  if (!ended)
    dfs_complain (*error);
  if (capture != NULL && !print_result (capture, backend, *error))
    result.exit_code = DFS_EXIT_NOT_RUN;
  if (!ended && pump != NULL && backend->feed_can_hang)
    {
      /* The job may still run, and then only our exit ends the pump's write. */
      dfs_interrupt_reraise ();
      _exit (DFS_EXIT_NOT_RUN);
    }
  g_clear_pointer (&pump, dfs_input_pump_free);
  if (backend != NULL)
    backend->free (backend);
  return ended ? result.exit_code : DFS_EXIT_NOT_RUN;
}

int
dfs_launch_in_workspace (DfsInvocation *invocation, const DfsWorkspaceOptions *options)
{
  g_autoptr (GError) error = NULL;
  return launch (invocation, dfs_launch_backend_via_provider (options, &error), &error);
}

int
dfs_launch_in_existing (const DfsCommand *command, char **args, DfsParseFunc parse)
{
  g_autofree char *directory = NULL;
  g_autofree char *sandbox = NULL;
  const GOptionEntry entries[] = {
    { "directory", 'C', 0, G_OPTION_ARG_FILENAME, &directory,
      "Use the sandbox and folder that DIR shows", "DIR" },
    { "sandbox", 0, 0, G_OPTION_ARG_FILENAME, &sandbox, "Use this sandbox, with no mount",
      "POOL/NAME" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (DfsInvocation) invocation = { 0 };
  if (!parse (&invocation, command, args, entries))
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  if (sandbox == NULL)
    return launch (&invocation, dfs_launch_backend_via_mount (directory ?: ".", &error), &error);
  if (directory != NULL)
    return dfs_command_misused (command, "Give either -C or --sandbox");
  g_auto (DfsTarget) target = { 0 };
  if (!dfs_target_parse (&target, command, sandbox, DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  return dfs_launch_in_workspace (
      &invocation, &(DfsWorkspaceOptions){ .pool = target.pool_name, .name = target.name });
}
