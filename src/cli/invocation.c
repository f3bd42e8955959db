#include "cli/invocation.h"

#include "base/thread.h"
#include "cli/streams.h"

#include <math.h>
#include <signal.h>

enum
{
  EARLY_INPUT_BYTES = 32 << 10
};

void
dfs_invocation_clear (DfsInvocation *self)
{
  g_clear_pointer (&self->command, g_free);
  g_clear_pointer (&self->env, g_hash_table_unref);
  g_clear_pointer (&self->input, g_bytes_unref);
}

static gboolean
add_variable (DfsInvocation *self, const char *assignment)
{
  g_auto (GStrv) parts = g_strsplit (assignment, "=", 2);
  if (g_strv_length (parts) != 2 || !dfs_variable_name_is_valid (parts[0]))
    return FALSE;
  g_hash_table_insert (self->env, g_strdup (parts[0]), g_strdup (parts[1]));
  return TRUE;
}

gboolean
dfs_invocation_parse (DfsInvocation *self, const DfsCommand *command, char **args,
                      const GOptionEntry *entries)
{
  g_auto (GStrv) assignments = NULL;
  const GOptionEntry shared[] = {
    { "env", 'e', 0, G_OPTION_ARG_FILENAME_ARRAY, &assignments,
      "Set a variable for the command; may be repeated", "K=V" },
    { "timeout", 0, 0, G_OPTION_ARG_DOUBLE, &self->timeout,
      "End the command after S seconds, with exit code 124", "S" },
  };
  g_autoptr (GArray) all = g_array_new (TRUE, TRUE, sizeof (GOptionEntry));
  for (; entries->long_name != NULL; entries++)
    g_array_append_vals (all, entries, 1);
  g_array_append_vals (all, shared, G_N_ELEMENTS (shared));
  g_auto (GStrv) words =
      dfs_command_parse (command, args, &g_array_index (all, GOptionEntry, 0), 1, G_MAXUINT);
  if (words == NULL)
    return FALSE;

  if (!isfinite (self->timeout) || self->timeout < 0)
    {
      dfs_command_misused (command, "--timeout takes a number of seconds that is not negative");
      return FALSE;
    }
  self->env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  for (guint i = 0; assignments != NULL && assignments[i] != NULL; i++)
    if (!add_variable (self, assignments[i]))
      {
        dfs_command_misused (command, "--env takes NAME=VALUE, where NAME is letters, digits and "
                                      "'_', and starts with no digit");
        return FALSE;
      }

  GString *text = g_string_new (NULL);
  for (guint i = 0; words[i] != NULL; i++)
    {
      /* Every word gets quotes, so that none is taken for a keyword or an assignment. */
      g_autofree char *quoted = g_shell_quote (words[i]);
      g_string_append_printf (text, "%s%s", i > 0 ? " " : "", quoted);
    }
  self->command = g_string_free (text, FALSE);
  return TRUE;
}

gboolean
dfs_invocation_take_input (DfsInvocation *self, GError **error)
{
  /* We cannot know whether the command reads, so in the background we must not be stopped. */
  signal (SIGTTIN, SIG_IGN);

  g_autoptr (GByteArray) input = g_byte_array_new ();
  self->open_input = TRUE;
  while (self->open_input && input->len < EARLY_INPUT_BYTES && dfs_stdin_wait (0, NULL))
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
          /* To end the input here would pass off a part of it as the whole. */
          dfs_complain (error);
          kill (getpid (), SIGTERM);
          break;
        }
      gboolean ended = g_bytes_get_size (bytes) == 0;
      if (!self->feed (ended ? NULL : bytes, self->stop, self->data) || ended)
        break;
    }
  return NULL;
}

DfsInputPump *
dfs_input_pump_new (DfsFeedFunc feed, gpointer data, GError **error)
{
  DfsInputPump *self = g_new (DfsInputPump, 1);
  *self = (DfsInputPump){ .feed = feed, .data = data, .stop = g_cancellable_new () };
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
