#include "job/tied.h"

#include "base/thread.h"
#include "job/marks.h"
#include "provider/lib/process/pipes.h"

#define READY_WAIT DFS_SECONDS (30)

enum
{
  MAX_ECHO_BYTES = 4096,
};

typedef struct
{
  DfsJob *job;
  DfsPipes *pipes;
  DfsStats *stats;
  GCancellable *stop;
} Relay;

GString *
dfs_tied_begin_script (DfsJob *job, DfsProbe *probe, const char *entry)
{
  GString *script = g_string_new (entry);
  dfs_append_call (script, "dfs_tied_begin", job->id, probe->scratch, probe->spools, NULL);
  return script;
}

static gpointer
send_input (gpointer data)
{
  Relay *relay = data;
  for (gboolean last = FALSE; !last;)
    {
      if (!dfs_job_wait_for_input (relay->job, DFS_FOREVER))
        return NULL;
      g_mutex_lock (&relay->job->lock);
      g_autoptr (GBytes) piece = dfs_job_take_input (relay->job, G_MAXSIZE, &last);
      g_mutex_unlock (&relay->job->lock);
      relay->stats->bytes_sent += (gint64) g_bytes_get_size (piece);
      if (!dfs_pipes_send (relay->pipes, piece, relay->stop))
        return NULL;
    }
  dfs_pipes_end_input (relay->pipes);
  return NULL;
}

static gboolean
receive_output (Relay *relay, GCancellable *cancellable, GError **error)
{
  g_auto (DfsMarks) marks = { .job = relay->job, .held = g_string_new (NULL) };
  g_autoptr (GError) failure = NULL;
  while (!marks.exited && !marks.mark_leaked)
    {
      g_autoptr (GBytes) bytes =
          dfs_pipes_receive (relay->pipes, dfs_marks_get_timeout (&marks), cancellable, &failure);
      if (bytes == NULL)
        break;
      relay->stats->bytes_received += (gint64) g_bytes_get_size (bytes);
      if (g_bytes_get_size (bytes) > 0)
        dfs_marks_scan (&marks, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
      else
        dfs_marks_release (&marks);
    }
  if (dfs_error_is_cancelled (failure))
    return dfs_propagate (error, &failure);
  if (!marks.exited || marks.mark_leaked)
    return dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL,
                     "The connection to the sandbox was lost. %s",
                     failure != NULL ? failure->message : "A stream stalled at its end");
  dfs_job_end (relay->job, &(DfsJobResult){ .exit_code = marks.exit_code });
  return TRUE;
}

static DfsPipes *
open_stream (DfsRunner *runner, const char *before, const char *script, const char *after,
             gboolean terminal, GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) whole = g_string_new (before);
  if (dfs_text_is_plain (script))
    g_string_append (whole, script);
  else
    dfs_text_append_packed (whole, script, FALSE);
  g_string_append (whole, after);
  DfsTransport *transport = dfs_remote_get_transport (runner->remote);
  return transport->kind->open (transport, whole->str,
                                terminal ? DFS_OPEN_TERMINAL : DFS_OPEN_PLAIN, cancellable, error);
}

static gboolean
run_on_stream (DfsRunner *runner, DfsJob *job, const char *script, gboolean terminal,
               GCancellable *cancellable, GError **error)
{
  /* A terminal echoes the line that starts the script, so skip its output up to "ready". */
  const char *before =
      terminal ? "trap : INT QUIT; read -r _ || exit; printf ready; (\n" : "read -r _ || exit; (\n";
  g_autofree char *after = g_strdup_printf ("\n); printf '\\377%%s%%s\\n' %s $?", job->id);
  g_autoptr (DfsPipes) pipes =
      open_stream (runner, before, script, after, terminal, cancellable, error);
  if (pipes == NULL)
    return FALSE;
  job->sent = TRUE;
  DfsWatchdog watchdog = dfs_watchdog_start (READY_WAIT, (DfsLiveness){ 0 });
  DfsExchange begin = {
    "\n", 1, terminal ? "ready" : NULL, 0, MAX_ECHO_BYTES, .watchdog = &watchdog
  };
  g_autoptr (GBytes) echo = dfs_pipes_exchange (pipes, &begin, cancellable, error);
  g_autoptr (GCancellable) stop = g_cancellable_new ();
  Relay relay = { job, pipes, &runner->provider->stats, stop };
  GThread *sender = echo != NULL ? dfs_thread_new ("input", send_input, &relay, error) : NULL;
  if (sender == NULL)
    return FALSE;

  gboolean ended = receive_output (&relay, cancellable, error);
  dfs_job_close (job);
  g_cancellable_cancel (stop);
  g_thread_join (sender);
  return ended;
}

gboolean
dfs_tied_run (DfsRunner *runner, DfsJob *job, const char *script, GCancellable *cancellable,
              GError **error)
{
  if (dfs_runner_has_streams (runner))
    return run_on_stream (runner, job, script, FALSE, cancellable, error);
  job->script = g_strdup (script);
  return dfs_job_run_spooled (runner, job, NULL, NULL, cancellable, error);
}

gboolean
dfs_tied_run_on_terminal (DfsRunner *runner, DfsJob *job, const char *script, const char *guard,
                          GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsPipes) guard_stream =
      open_stream (runner, "", guard, "", FALSE, cancellable, error);
  return guard_stream != NULL && run_on_stream (runner, job, script, TRUE, cancellable, error);
}
