#include "cli/invocation.h"

#include "base/thread.h"
#include "cli/interrupt.h"
#include "cli/streams.h"
#include "cli/tty.h"

#include <signal.h>
#include <sys/stat.h>

/* An image's user often has nologin or a minimal sh as its login shell. /etc/profile resets PATH,
 * so one shell reads the profiles, and starts another with the PATH that an exec has. */
#define LOGIN_SHELL                                                                                \
  "case ${SHELL:-sh} in */nologin | */false | */sh | sh) SHELL=$(command -v bash || command -v "   \
  "sh) ;; esac; "                                                                                  \
  "export SHELL; case ${SHELL##*/} in sh | [bd]ash | ash | [kz]sh) "                               \
  "exec \"$SHELL\" -lc 'PATH=$1; exec \"$0\" -s' \"$SHELL\" \"$PATH\" ;; esac; "                   \
  "exec \"$SHELL\" -l"

enum
{
  EARLY_INPUT_BYTES = 32 << 10
};

void
dfs_invocation_clear (DfsInvocation *self)
{
  g_clear_pointer (&self->command, g_free);
  g_clear_pointer (&self->cwd, g_free);
  g_clear_pointer (&self->name, g_free);
  g_clear_pointer (&self->env, g_hash_table_unref);
  g_clear_pointer (&self->input, g_bytes_unref);
}

/* Returns: (transfer full): the words that are no options */
static GStrv
parse_options (DfsInvocation *self, const DfsCommand *command, char **args, const GOptionEntry *own,
               const GOptionEntry *shared, guint least, guint most)
{
  g_auto (GStrv) assignments = NULL;
  const GOptionEntry env[] = { { "cwd", 0, 0, G_OPTION_ARG_FILENAME, &self->cwd,
                                 "Start in this folder of the sandbox", "DIR" },
                               dfs_env_option (&assignments),
                               G_OPTION_ENTRY_NULL };
  const GOptionEntry *lists[] = { own, shared, env };
  g_autoptr (GArray) all = g_array_new (TRUE, TRUE, sizeof (GOptionEntry));
  for (gsize i = 0; i < G_N_ELEMENTS (lists); i++)
    for (const GOptionEntry *entry = lists[i]; entry->long_name != NULL; entry++)
      g_array_append_vals (all, entry, 1);
  g_auto (GStrv) words =
      dfs_command_parse (command, args, &g_array_index (all, GOptionEntry, 0), least, most);
  self->env = words != NULL ? dfs_command_take_env (command, assignments) : NULL;
  return self->env != NULL ? g_steal_pointer (&words) : NULL;
}

static void
prepare_terminal (DfsInvocation *self)
{
  dfs_tty_prepare ();
  if (g_getenv ("TERM") != NULL && !g_hash_table_contains (self->env, "TERM"))
    g_hash_table_insert (self->env, g_strdup ("TERM"), g_strdup (g_getenv ("TERM")));
}

static gboolean
outputs_are_one_file (void)
{
  struct stat out;
  struct stat err;
  return fstat (STDOUT_FILENO, &out) == 0 && fstat (STDERR_FILENO, &err) == 0
         && out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

/* Merging in the sandbox keeps the lines in order. With a redirection, bash would stay as the
 * program's parent, die of a signal that the program handles, and hide its exit code. */
static void
merge_stderr (GString *command, const char *program)
{
  static const char builtins[] =
      " . : [ alias builtin cd command declare echo eval exec exit export false hash help kill "
      "printf pwd read set shopt source test times trap true type ulimit umask unset wait ";
  g_autofree char *word = g_strconcat (" ", program, " ", NULL);
  if (!g_str_has_prefix (word, " -") && strstr (builtins, word) == NULL)
    g_string_prepend (command, "exec ");
  g_string_append (command, " 2>&1");
}

/* So that jobs/ and the audit log show a command much as it was typed. */
static char *
quote_if_needed (const char *word, gboolean is_first)
{
  static const char *const keywords[] = { "case",   "coproc", "do",   "done",     "elif",  "else",
                                          "esac",   "fi",     "for",  "function", "if",    "in",
                                          "select", "then",   "time", "until",    "while", NULL };
  static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+,-./:=@_";
  gboolean is_plain =
      *word != '\0' && word[strspn (word, plain)] == '\0'
      && !(is_first && (strchr (word, '=') != NULL || g_strv_contains (keywords, word)));
  return is_plain ? g_strdup (word) : g_shell_quote (word);
}

gboolean
dfs_invocation_parse (DfsInvocation *self, const DfsCommand *command, char **args,
                      const GOptionEntry *entries)
{
  g_autofree char *timeout = NULL;
  const GOptionEntry shared[] = {
    { "tty", 't', 0, G_OPTION_ARG_NONE, &self->terminal, "Give the command a terminal", NULL },
    { "json", 0, 0, G_OPTION_ARG_NONE, &self->as_json,
      "Print the output and the exit code at the end, as a JSON object", NULL },
    { "timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout,
      "End the command after this long, with exit code 124", "D" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = parse_options (self, command, args, entries, shared, 1, G_MAXUINT);
  if (words == NULL || !dfs_command_take_duration (command, "--timeout", timeout, &self->timeout))
    return FALSE;
  if (self->as_json && self->terminal)
    {
      dfs_command_misused (command, "Give either --json or -t");
      return FALSE;
    }

  GString *text = g_string_new (NULL);
  for (guint i = 0; words[i] != NULL; i++)
    {
      g_autofree char *quoted = quote_if_needed (words[i], i == 0);
      g_string_append_printf (text, "%s%s", i > 0 ? " " : "", quoted);
    }
  if (!self->terminal && !self->as_json && outputs_are_one_file ())
    merge_stderr (text, words[0]);
  self->command = g_string_free (text, FALSE);
  if (self->terminal)
    prepare_terminal (self);
  return TRUE;
}

gboolean
dfs_invocation_parse_shell (DfsInvocation *self, const DfsCommand *command, char **args,
                            const GOptionEntry *entries)
{
  const GOptionEntry shared[] = {
    { "name", 0, 0, G_OPTION_ARG_FILENAME, &self->name,
      "Keep the shell as a job when you leave, or enter it again", "NAME" },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = parse_options (self, command, args, entries, shared, 0, 0);
  if (words == NULL || !dfs_command_check_name (command, self->name))
    return FALSE;
  self->command = g_strdup (LOGIN_SHELL);
  /* Like ssh, it runs a script that is piped in. */
  self->terminal = self->name != NULL || isatty (STDIN_FILENO);
  if (self->terminal)
    prepare_terminal (self);
  return TRUE;
}

gboolean
dfs_invocation_take_input (DfsInvocation *self, GError **error)
{
  /* The command may never read stdin, so our read must not stop a background job. */
  signal (SIGTTIN, SIG_IGN);

  g_autoptr (GByteArray) input = g_byte_array_new ();
  self->open_input = TRUE;
  while (!self->terminal && self->open_input && input->len < EARLY_INPUT_BYTES
         && dfs_stdin_wait (0, NULL))
    {
      g_autoptr (GBytes) bytes = dfs_stdin_read (error);
      if (bytes == NULL)
        return FALSE;
      self->open_input = g_bytes_get_size (bytes) > 0;
      g_byte_array_append (input, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
    }
  self->input = g_byte_array_free_to_bytes (g_steal_pointer (&input));
  return TRUE;
}

struct DfsInputPump
{
  DfsFeedFunc feed;
  gpointer data;
  gboolean end_is_hangup;
  GCancellable *stop;
  GThread *thread;
};

static gpointer
forward_input (gpointer data)
{
  DfsInputPump *self = data;
  while (dfs_stdin_wait (-1, self->stop))
    {
      g_autoptr (GError) error = NULL;
      g_autoptr (GBytes) bytes = dfs_stdin_read (&error);
      if (bytes == NULL)
        {
          /* Do not send end-of-file: the command would take truncated input for complete. */
          dfs_complain (error);
          dfs_interrupt (SIGTERM);
          break;
        }
      gboolean ended = g_bytes_get_size (bytes) == 0;
      if (ended && self->end_is_hangup)
        {
          /* The window has closed, and a named shell must not take that for Ctrl-D. */
          kill (getpid (), SIGHUP);
          break;
        }
      if (!self->feed (ended ? NULL : bytes, self->stop, self->data) || ended)
        break;
    }
  return NULL;
}

DfsInputPump *
dfs_input_pump_new (const DfsInvocation *invocation, DfsFeedFunc feed, gpointer data,
                    GError **error)
{
  DfsInputPump *self = g_new (DfsInputPump, 1);
  *self = (DfsInputPump){ .feed = feed,
                          .data = data,
                          .end_is_hangup = invocation->terminal && isatty (STDIN_FILENO),
                          .stop = g_cancellable_new () };
  self->thread = dfs_thread_new ("stdin", forward_input, self, error);
  if (self->thread == NULL)
    g_clear_pointer (&self, dfs_input_pump_free);
  return self;
}

void
dfs_input_pump_free (DfsInputPump *self)
{
  g_cancellable_cancel (self->stop);
  g_clear_pointer (&self->thread, g_thread_join);
  g_object_unref (self->stop);
  g_free (self);
}
