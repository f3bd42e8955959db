#include "provider/lib/process/script.h"

#include "base/wait.h"

enum
{
  MARK_DIGITS = 16,
  MAX_SPARES = 2,
  MAX_GREETING_BYTES = 1 << 20,
};

/* A script that has been opened, and may not have started yet. */
typedef struct
{
  DfsPipes *pipes;
  char *mark;
} Opening;

static void
opening_free (Opening *self)
{
  g_clear_pointer (&self->pipes, dfs_pipes_release);
  g_free (self->mark);
  g_free (self);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Opening, opening_free)

char *
dfs_script_to_line (const char *script)
{
  GString *line = g_string_new (NULL);
  for (const char *at = script; *at != '\0'; at++)
    if (*at == '\n')
      g_string_append (line, "\\n");
    else if (*at == '\\' || !g_ascii_isprint (*at))
      g_string_append_printf (line, "\\0%03o", (guchar) *at);
    else
      g_string_append_c (line, *at);
  return g_string_free (g_string_append_c (line, '\n'), FALSE);
}

static Opening *
opening_new (DfsOpenFunc opener, DfsProvider *provider, const char *id, const char *script,
             GCancellable *cancellable, GError **error)
{
  /* The mark is printed in two parts, so that an error which quotes the script lacks it. */
  g_autofree char *random = dfs_random_id (MARK_DIGITS);
  g_autofree char *whole = g_strdup_printf ("printf %%s %s started; %s", random, script);
  DfsPipes *pipes = opener (provider, id, whole, cancellable, error);
  if (pipes == NULL)
    return NULL;
  Opening *self = g_new (Opening, 1);
  *self = (Opening){ pipes, g_strconcat (random, "started", NULL) };
  return self;
}

/* Kills it if it does not start. */
static gboolean
await_start (Opening *self, gint64 silence, GCancellable *cancellable, GError **error)
{
  DfsWatchdog watchdog = dfs_watchdog_start (silence, (DfsLiveness){ 0 });
  DfsExchange exchange = { .until = self->mark,
                           .max_size = MAX_GREETING_BYTES,
                           .watchdog = &watchdog };
  g_autoptr (GBytes) greeting = dfs_pipes_exchange (self->pipes, &exchange, cancellable, error);
  if (greeting == NULL)
    dfs_pipes_kill (self->pipes);
  return greeting != NULL;
}

static DfsPipes *
open_with (DfsOpenFunc opener, DfsProvider *provider, const char *id, const char *script,
           gint64 silence, GCancellable *cancellable, GError **error)
{
  g_autoptr (Opening) opening = opening_new (opener, provider, id, script, cancellable, error);
  if (opening == NULL)
    return NULL;
  g_autoptr (GError) failure = NULL;
  if (await_start (opening, silence, cancellable, &failure))
    return g_steal_pointer (&opening->pipes);

  g_autofree char *stderr_text = dfs_pipes_dup_stderr (opening->pipes);
  if (dfs_error_is_cancelled (failure))
    dfs_propagate (error, &failure);
  else if (dfs_pipes_have_ended (opening->pipes))
    provider->adapter->explain (provider, id, stderr_text, cancellable, error);
  else
    dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "No shell started: %s", failure->message);
  return NULL;
}

static char *
name_spare (const char *id, guint number)
{
  return g_strdup_printf ("%u %s", number, id);
}

void
dfs_script_open_ahead (DfsProvider *provider, const char *id, guint count,
                       GCancellable *cancellable)
{
  for (guint i = 0; i < MIN (count, MAX_SPARES); i++)
    {
      Opening *spare = opening_new (provider->adapter->open, provider, id, DFS_SCRIPT_FROM_LINE,
                                    cancellable, NULL);
      if (spare == NULL)
        return;
      g_autofree char *name = name_spare (id, i);
      g_datalist_set_data_full (&provider->spare_streams, name, spare,
                                (GDestroyNotify) opening_free);
    }
}

/* Returns: (transfer full) (nullable): a spare stream that has been given @script */
static DfsPipes *
use_spare (DfsProvider *provider, const char *id, const char *script, gint64 silence,
           GCancellable *cancellable)
{
  g_autoptr (Opening) spare = NULL;
  for (guint i = 0; spare == NULL && i < MAX_SPARES; i++)
    {
      g_autofree char *name = name_spare (id, i);
      spare = g_datalist_remove_no_notify (&provider->spare_streams, name);
    }
  if (spare == NULL || !await_start (spare, silence, cancellable, NULL)
      || !dfs_pipes_are_usable (spare->pipes))
    return NULL;
  g_autofree char *line = dfs_script_to_line (script);
  DfsWatchdog watchdog = dfs_watchdog_start (silence, (DfsLiveness){ 0 });
  DfsExchange exchange = { line, strlen (line), .max_size = G_MAXSIZE, .watchdog = &watchdog };
  g_autoptr (GBytes) nothing = dfs_pipes_exchange (spare->pipes, &exchange, cancellable, NULL);
  return nothing != NULL ? g_steal_pointer (&spare->pipes) : NULL;
}

DfsPipes *
dfs_script_open (DfsProvider *provider, const char *id, const char *script, gint64 silence,
                 GCancellable *cancellable, GError **error)
{
  return use_spare (provider, id, script, silence, cancellable)
             ?: open_with (provider->adapter->open, provider, id, script, silence, cancellable,
                           error);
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
