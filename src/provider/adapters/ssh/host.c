#include "provider/adapters/ssh/host.h"

#include "base/wait.h"
#include "provider/adapters/ssh/errors.h"
#include "provider/lib/retry.h"

enum
{
  MARK_DIGITS = 16,
  MAX_OUTPUT_BYTES = 16 << 20,
};

#define LEAST_SILENCE DFS_SECONDS (10)

char *
dfs_ssh_quote_call (const char *const *words)
{
  GString *call = g_string_new (words[0]);
  for (words++; *words != NULL; words++)
    {
      g_autofree char *quoted = g_shell_quote (*words);
      g_string_append_printf (call, " %s", quoted);
    }
  return g_string_free (call, FALSE);
}

static GBytes *
try_script (DfsProvider *provider, const char *body, gboolean is_slow, GCancellable *cancellable,
            GError **error)
{
  g_autofree char *mark = dfs_random_id (MARK_DIGITS);
  /* A change first waits for a line of input, so it has not run if the open fails. A quick script
   * only reads, and saves that round trip. */
  g_autofree char *script = g_strdup_printf ("%s(%s\nexit 0) </dev/null && printf %%s %s",
                                             is_slow ? "read -r _ || exit; " : "", body, mark);
  gint64 silence = MAX (provider->retry_timeout / 3, LEAST_SILENCE);
  provider->stats.requests++;
  g_autoptr (DfsPipes) pipes =
      dfs_script_open (provider, DFS_SSH_NO_SANDBOX, script, silence, cancellable, error);
  if (pipes == NULL)
    return NULL;

  DfsWatchdog watchdog = dfs_watchdog_start (
      is_slow ? DFS_SECONDS (provider->command_seconds) : silence, (DfsLiveness){ 0 });
  DfsExchange exchange = { "\n", is_slow ? 1 : 0, mark, .max_size = MAX_OUTPUT_BYTES,
                           .watchdog = &watchdog };
  g_autoptr (GError) failure = NULL;
  GBytes *output = dfs_pipes_exchange (pipes, &exchange, cancellable, &failure);
  if (output != NULL)
    return output;
  dfs_pipes_kill (pipes);
  g_autofree char *stderr_text = dfs_pipes_dup_stderr (pipes);
  if (!dfs_ssh_read_refusal (provider->config, stderr_text, error))
    dfs_propagate (error, &failure);
  return NULL;
}

GBytes *
dfs_ssh_call (DfsSsh *self, const char *library, const char *const *words, gboolean is_slow,
              GCancellable *cancellable, GError **error)
{
  g_autofree char *call = dfs_ssh_quote_call (words);
  g_autofree char *body = g_strconcat (library, call, NULL);
  DfsRetry retry = dfs_retry_begin (&self->driver.parent, TRUE);
  for (;;)
    {
      g_autoptr (GError) failure = NULL;
      GBytes *output = try_script (&self->driver.parent, body, is_slow, cancellable, &failure);
      if (output != NULL || !dfs_retry_again (&retry, failure, cancellable, error))
        return output;
    }
}

const char *
dfs_ssh_foreign_path (DfsSsh *self, const char *id)
{
  if (self->host == NULL || !g_str_has_prefix (id, self->host))
    return NULL;
  const char *rest = id + strlen (self->host);
  return g_str_has_prefix (rest, ":/") ? rest + 1 : NULL;
}

/* Whether @text is SERIAL or SERIAL.GENERATION. */
static gboolean
is_serial (const char *text)
{
  const char *digits = "0123456789abcdef";
  if (strspn (text, digits) != DFS_SSH_SERIAL_DIGITS)
    return FALSE;
  const char *rest = text + DFS_SSH_SERIAL_DIGITS;
  return *rest == '\0'
         || (*rest == '.' && strspn (rest + 1, digits) == DFS_SSH_SERIAL_DIGITS
             && rest[1 + DFS_SSH_SERIAL_DIGITS] == '\0');
}

char *
dfs_ssh_entry_of (DfsSsh *self, const char *kind, const char *id, GError **error)
{
  const char *dash = strrchr (id, '-');
  g_autofree char *name = dash != NULL ? g_strndup (id, dash - id) : NULL;
  if (name != NULL && dfs_name_is_valid (name) && is_serial (dash + 1))
    return g_strjoin ("/", kind, name, dash + 1, NULL);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "There is no %s on %s", id, self->host ?: "the host");
  return NULL;
}
