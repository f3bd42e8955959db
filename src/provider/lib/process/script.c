#include "provider/lib/process/script.h"

#include "base/wait.h"

enum
{
  MARK_DIGITS = 16,
  MAX_GREETING_BYTES = 1 << 20,
};

static DfsPipes *
open_with (DfsOpenFunc opener, DfsProvider *provider, const char *id, const char *script,
           gint64 silence, GCancellable *cancellable, GError **error)
{
  /* The mark is printed in two parts, so that an error which quotes the script lacks it. */
  g_autofree char *random = dfs_random_id (MARK_DIGITS);
  g_autofree char *mark = g_strconcat (random, "started", NULL);
  g_autofree char *whole = g_strdup_printf ("printf %%s %s started; %s", random, script);
  g_autoptr (DfsPipes) pipes = opener (provider, id, whole, cancellable, error);
  if (pipes == NULL)
    return NULL;

  DfsWatchdog watchdog = dfs_watchdog_start (silence, (DfsLiveness){ 0 });
  DfsExchange exchange = { .until = mark, .max_size = MAX_GREETING_BYTES, .watchdog = &watchdog };
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) greeting = dfs_pipes_exchange (pipes, &exchange, cancellable, &failure);
  if (greeting != NULL)
    return g_steal_pointer (&pipes);

  dfs_pipes_kill (pipes);
  g_autofree char *stderr_text = dfs_pipes_dup_stderr (pipes);
  if (dfs_error_is_cancelled (failure))
    dfs_propagate (error, &failure);
  else if (dfs_pipes_have_ended (pipes))
    provider->adapter->explain (provider, id, stderr_text, cancellable, error);
  else
    dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "No shell started: %s", failure->message);
  return NULL;
}

DfsPipes *
dfs_script_open (DfsProvider *provider, const char *id, const char *script, gint64 silence,
                 GCancellable *cancellable, GError **error)
{
  return open_with (provider->adapter->open, provider, id, script, silence, cancellable, error);
}

DfsPipes *
dfs_script_open_terminal (DfsProvider *provider, const char *id, const char *script, gint64 silence,
                          GCancellable *cancellable, GError **error)
{
  return open_with (provider->adapter->open_terminal, provider, id, script, silence, cancellable,
                    error);
}

GBytes *
dfs_script_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                 GCancellable *cancellable, GError **error)
{
  g_autofree char *mark = dfs_random_id (MARK_DIGITS);
  g_autofree char *quoted = g_shell_quote (request->script);
  /* The script first waits for a line of input, so it has not run if the open fails. */
  g_autofree char *script =
      g_strdup_printf ("read -r _ || exit; %s(eval %s) </dev/null 2>/dev/null; printf %%s %s",
                       request->in_workdir ? "" : "cd /; ", quoted, mark);
  gint64 silence = request->silence > 0 ? request->silence : DFS_SECONDS (request->timeout);
  provider->stats.requests++;
  provider->stats.bytes_sent += (gint64) strlen (request->script);
  g_autoptr (DfsPipes) pipes = dfs_script_open (provider, id, script, silence, cancellable, error);
  if (pipes == NULL)
    return NULL;

  DfsWatchdog watchdog = dfs_watchdog_start (silence, request->liveness);
  DfsExchange exchange = { "\n", 1, mark, .max_size = provider->reply_bytes,
                           .watchdog = &watchdog };
  GBytes *output = dfs_pipes_exchange (pipes, &exchange, cancellable, error);
  provider->stats.bytes_received += output != NULL ? (gint64) g_bytes_get_size (output) : 0;
  return output;
}
