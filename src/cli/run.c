/* differently run. */
#include "cli/interrupt.h"
#include "cli/invocation.h"
#include "cli/streams.h"
#include "cli/workspace.h"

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
  if (job == NULL)
    return FALSE;
  g_autoptr (DfsInputPump) pump = spec.open_input ? dfs_input_pump_new (feed, job, error) : NULL;
  if (spec.open_input && pump == NULL)
    return FALSE;
  return dfs_workspace_run (workspace, job, interrupted, error)
         && !g_cancellable_set_error_if_cancelled (interrupted, error)
         && dfs_job_get_result (job, out_result);
}

static int
run_main (const DfsCommand *self, char **args)
{
  g_autofree char *pool = NULL;
  int ttl = 0;
  const GOptionEntry entries[] = {
    { "pool", 'p', 0, G_OPTION_ARG_FILENAME, &pool, "The pool to make the sandbox in", "P" },
    { "ttl", 0, 0, G_OPTION_ARG_INT, &ttl, "Let the sandbox expire after S seconds", "S" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (DfsInvocation) invocation = { 0 };
  if (!dfs_invocation_parse (&invocation, self, args, entries))
    return DFS_EXIT_USAGE;
  if (pool == NULL)
    return dfs_command_misused (self, "--pool is missing; 'differently check' lists the pools");
  if (ttl < 0)
    return dfs_command_misused (self, "--ttl must not be negative");

  g_autoptr (GError) error = NULL;
  const DfsWorkspaceOptions options = { .pool = pool, .prefix = "run", .ttl = ttl };
  g_autoptr (DfsWorkspace) workspace = dfs_workspace_open (&options, &error);
  DfsJobResult result = { .exit_code = DFS_EXIT_NOT_RUN };
  if (workspace == NULL || !run_job (workspace, &invocation, &result, &error))
    dfs_complain (error);
  g_clear_error (&error);
  if (workspace != NULL && !dfs_workspace_close (workspace, &error))
    dfs_complain (error);
  return result.exit_code;
}

const DfsCommand dfs_command_run = {
  .name = "run",
  .synopsis = "--pool P [--env K=V] [--timeout S] -- COMMAND...",
  .summary = "Run a command in a throw-away sandbox",
  .examples = "  echo 'print(1)' | differently run --pool local -- python3\n"
              "  tar -c . | differently run --pool gcp -- sh -c 'tar -x && make test'\n",
  .wraps = TRUE,
  .main = run_main,
};
