#include "provider/lib/process/child.h"

#include "base/thread.h"
#include "base/wait.h"
#include "provider/lib/process/pipes.h"

struct DfsChild
{
  DfsPipes *pipes;
  char *input;       /* nullable */
  char *stderr_text; /* NULL until the wait has ended */
  gsize max_output;
  guint timeout;
  gint64 deadline;
};

DfsChild *
dfs_child_spawn (const DfsSpawn *spawn, GError **error)
{
  DfsPipes *pipes = dfs_pipes_spawn (spawn, error);
  if (pipes == NULL)
    return NULL;
  DfsChild *self = g_new (DfsChild, 1);
  *self = (DfsChild){ .pipes = pipes,
                      .input = g_strdup (spawn->input),
                      .max_output = spawn->max_output,
                      .timeout = spawn->timeout,
                      .deadline = dfs_monotonic_time () + DFS_SECONDS (spawn->timeout) };
  return self;
}

GPid
dfs_child_get_pid (DfsChild *self)
{
  return dfs_pipes_get_pid (self->pipes);
}

static gboolean
has_exited (DfsChild *self)
{
  return dfs_pipes_get_exit_code (self->pipes) >= 0;
}

void
dfs_child_kill (DfsChild *self)
{
  if (!has_exited (self))
    dfs_pipes_kill (self->pipes);
}

static void
drain_and_free (gpointer data)
{
  DfsChild *self = data;
  DfsExchange rest = { .until_exit = TRUE, .deadline = self->deadline };
  g_autoptr (GBytes) nothing =
      has_exited (self) ? NULL : dfs_pipes_exchange (self->pipes, &rest, NULL, NULL);
  dfs_pipes_release (self->pipes);
  g_free (self->input);
  g_free (self->stderr_text);
  g_free (self);
}

void
dfs_child_release (DfsChild *self)
{
  if (has_exited (self) || !dfs_run_in_thread (drain_and_free, self, NULL))
    drain_and_free (self);
}

GBytes *
dfs_child_wait (DfsChild *self, const DfsExecRequest *request, GCancellable *cancellable,
                GError **error)
{
  DfsWatchdog watchdog = request != NULL && request->silence > 0
                             ? dfs_watchdog_start (request->silence, request->liveness)
                             : dfs_watchdog_start (DFS_FOREVER, (DfsLiveness){ 0 });
  DfsExchange exchange = { .input = self->input,
                           .input_size = strlen (self->input ?: ""),
                           .max_size = self->max_output,
                           .watchdog = &watchdog,
                           .until_exit = TRUE,
                           .deadline = self->deadline };
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) output = dfs_pipes_exchange (self->pipes, &exchange, cancellable, &failure);
  self->stderr_text = dfs_pipes_dup_stderr (self->pipes);
  /* A timeout of the same length inside a sandbox may have ended it just before ours. */
  if (dfs_error_is (failure, DFS_ERROR_TIMED_OUT)
      || (output != NULL && !dfs_child_succeeded (self) && dfs_monotonic_time () >= self->deadline))
    dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "A command did not end within %u s", self->timeout);
  else if (output == NULL)
    dfs_propagate (error, &failure);
  else
    return g_steal_pointer (&output);
  return NULL;
}

gboolean
dfs_child_succeeded (DfsChild *self)
{
  return dfs_pipes_get_exit_code (self->pipes) == 0;
}

const char *
dfs_child_get_stderr (DfsChild *self)
{
  return self->stderr_text;
}

DfsChild *
dfs_child_run (const DfsSpawn *spawn, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsChild) self = dfs_child_spawn (spawn, error);
  if (self == NULL)
    return NULL;
  g_autoptr (GBytes) output = dfs_child_wait (self, NULL, cancellable, error);
  if (output != NULL)
    return g_steal_pointer (&self);
  dfs_child_kill (self);
  return NULL;
}

GBytes *
dfs_child_finish_exec (DfsChild *self, DfsProvider *provider, const DfsExecRequest *request,
                       GCancellable *cancellable, GError **error)
{
  provider->stats.requests++;
  provider->stats.bytes_sent += (gint64) strlen (request->script);
  gint64 started = dfs_monotonic_time ();
  GBytes *output = dfs_child_wait (self, request, cancellable, error);
  gsize received = output != NULL ? g_bytes_get_size (output) : 0;
  provider->stats.bytes_received += (gint64) received;
  g_debug ("%s: a command of %zu bytes %s with %zu bytes after %" G_GINT64_FORMAT " ms",
           provider->config->name, strlen (request->script), output != NULL ? "ended" : "failed",
           received, (dfs_monotonic_time () - started) / 1000);
  return output;
}

void
dfs_require_programs (GPtrArray *requirements, const char *const *programs)
{
  g_auto (GStrv) folders = g_strsplit (DFS_SYSTEM_PATH, ":", -1);
  for (; *programs != NULL; programs++)
    {
      g_autofree char *found = NULL;
      for (char **folder = folders; *folder != NULL && found == NULL; folder++)
        {
          g_autofree char *path = g_build_filename (*folder, *programs, NULL);
          found = g_find_program_in_path (path);
        }
      g_autofree char *what = g_strconcat ("program ", *programs, NULL);
      dfs_requirements_add (requirements, what, found != NULL, found ?: "not in " DFS_SYSTEM_PATH,
                            "Install the packages coreutils, findutils and util-linux");
    }
}
