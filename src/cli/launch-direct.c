/* A command that goes to its provider with no mount. */
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/streams.h"
#include "cli/tty.h"

#include <errno.h>
#include <signal.h>

static void
print_output (DfsStream stream, const void *bytes, gsize size, gpointer interrupted)
{
  g_autoptr (GError) error = NULL;
  if (dfs_stream_write (stream == DFS_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes, size,
                        interrupted, &error))
    return;
  if (g_error_matches (error, DFS_ERRNO, EPIPE))
    dfs_interrupt (SIGPIPE);
  else
    dfs_complain (error);
  g_cancellable_cancel (interrupted);
}

static gboolean
feed (GBytes *bytes, GCancellable *stop, gpointer job)
{
  return dfs_job_feed (job, bytes, stop, NULL);
}

typedef struct
{
  DfsSandbox *sandbox;
  DfsJob *job;
  GCancellable *interrupted;
} Screen;

static void
resize (DfsTerminalSize size, gpointer data)
{
  Screen *screen = data;
  dfs_sandbox_resize (screen->sandbox, screen->job, size, screen->interrupted, NULL);
}

/* Until the sandbox runs, Ctrl-C must be ours. */
static gboolean
begin_terminal (DfsWorkspace *workspace, Screen *screen, GError **error)
{
  screen->sandbox = dfs_workspace_get_sandbox (workspace, screen->interrupted, error);
  if (screen->sandbox == NULL
      || !dfs_sandbox_wait_ready (screen->sandbox, screen->interrupted, error))
    return FALSE;
  DfsTerminalSize size = dfs_tty_get_size ();
  if (size.rows > 0)
    dfs_job_set_size (screen->job, size);
  return dfs_tty_begin (resize, screen, error);
}

static gboolean
run_job (DfsWorkspace *workspace, DfsInvocation *invocation, DfsJobResult *out_result,
         GError **error)
{
  if (!dfs_invocation_take_input (invocation, error))
    return FALSE;
  GCancellable *interrupted = dfs_interrupt_catch (error);
  if (interrupted == NULL)
    return FALSE;
  const DfsJobSpec spec = {
    .kind = invocation->terminal ? DFS_JOB_TERMINAL : DFS_JOB_EXEC,
    .name = invocation->name,
    .command = invocation->command,
    .env = invocation->env,
    .input = invocation->input,
    .open_input = invocation->open_input,
    .timeout = invocation->timeout,
    .kept_bytes = 1,
    .output = print_output,
    .output_data = interrupted,
  };
  g_autoptr (DfsJob) job = dfs_job_new (&spec, error);
  Screen screen = { NULL, job, interrupted };
  gboolean ready =
      job != NULL && (!invocation->terminal || begin_terminal (workspace, &screen, error));
  g_autoptr (DfsInputPump) pump =
      ready && spec.open_input ? dfs_input_pump_new (invocation, feed, job, error) : NULL;
  gboolean ended = ready && (!spec.open_input || pump != NULL)
                   && dfs_workspace_run (workspace, job, interrupted, error)
                   && !g_cancellable_set_error_if_cancelled (interrupted, error)
                   && dfs_job_get_result (job, out_result);
  dfs_tty_end (!ended || out_result->timed_out);
  return ended;
}

int
dfs_launch_directly (DfsInvocation *invocation, const DfsWorkspaceOptions *options)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsWorkspace) workspace = dfs_workspace_open (options, &error);
  DfsJobResult result = { .exit_code = DFS_EXIT_NOT_RUN };
  if (workspace == NULL || !run_job (workspace, invocation, &result, &error))
    dfs_complain (error);
  g_clear_error (&error);
  if (workspace != NULL && !dfs_workspace_close (workspace, &error))
    dfs_complain (error);
  return result.exit_code;
}
