#include "cli/command.h"

#include <stdio.h>

#include "base/duration.h"
#include "base/remedy.h"
#include "base/thread.h"

DfsCommonOptions dfs_common_options;

const GOptionEntry dfs_common_entries[] = {
  { "config", 0, 0, G_OPTION_ARG_FILENAME, &dfs_common_options.config_file,
    "The configuration file", "FILE" },
  { "state-dir", 0, 0, G_OPTION_ARG_FILENAME, &dfs_common_options.state_dir,
    "Where local sandboxes and attachments are kept", "DIR" },
  { "debug", 'd', 0, G_OPTION_ARG_NONE, &dfs_common_options.debug, "Show each request on stderr",
    NULL },
  G_OPTION_ENTRY_NULL,
};

void
dfs_say (const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_autofree char *text = g_strdup_vprintf (format, args);
  va_end (args);
  fprintf (stderr, "differently: %s\n", text);
}

int
dfs_complain (const GError *error)
{
  if (dfs_error_is_cancelled (error))
    return EXIT_FAILURE;
  g_autofree char *text =
      *dfs_error_remedy (error) != '\0' ? dfs_error_describe (error) : g_strdup (error->message);
  /* Part of the text may come from a sandbox, and a terminal obeys control characters. */
  for (char *c = text; *c != '\0'; c++)
    if (g_ascii_iscntrl (*c) && *c != '\n')
      *c = ' ';
  dfs_say ("%s", text);
  return EXIT_FAILURE;
}

int
dfs_command_misused (const DfsCommand *self, const char *format, ...)
{
  va_list args;
  va_start (args, format);
  g_autofree char *text = g_strdup_vprintf (format, args);
  va_end (args);
  dfs_say ("%s.\nUsage: differently %s %s\nSee 'differently %s --help'.", text, self->name,
           self->synopsis, self->name);
  return DFS_EXIT_USAGE;
}

static gboolean
has_entry (const GOptionEntry *entries, const char *name)
{
  for (; entries != NULL && entries->long_name != NULL; entries++)
    if (g_str_equal (entries->long_name, name))
      return TRUE;
  return FALSE;
}

static void
add_entry (GOptionContext *context, GOptionEntry entry)
{
  const GOptionEntry entries[] = { entry, G_OPTION_ENTRY_NULL };
  g_option_context_add_main_entries (context, entries, NULL);
}

/* GLib's usage line has an ellipsis, which a locale that is not UTF-8 would show as '?'. */
static void
print_plainly (const char *text)
{
  g_autoptr (GString) plain = g_string_new (text);
  g_string_replace (plain, "\u2026", "...", 0);
  fputs (plain->str, stdout);
}

GStrv
dfs_command_parse (const DfsCommand *self, char **args, const GOptionEntry *entries, guint least,
                   guint most)
{
  g_autofree char *program = g_strconcat ("differently ", self->name, NULL);
  g_autofree char *examples = g_strconcat ("Examples:\n", self->examples, NULL);
  g_set_prgname (program);
  g_set_print_handler (print_plainly);

  g_auto (GStrv) words = NULL;
  g_autoptr (GOptionContext) context = g_option_context_new (self->synopsis);
  g_option_context_set_summary (context, self->summary);
  g_option_context_set_description (context, examples);
  g_option_context_set_strict_posix (context, self->wraps);
  if (entries != NULL)
    g_option_context_add_main_entries (context, entries, NULL);
  for (const GOptionEntry *entry = dfs_common_entries; entry->long_name != NULL; entry++)
    if (!has_entry (entries, entry->long_name))
      add_entry (context, *entry);
  add_entry (context, (GOptionEntry){ .long_name = G_OPTION_REMAINING,
                                      .arg = G_OPTION_ARG_FILENAME_ARRAY,
                                      .arg_data = &words });

  g_auto (GStrv) copy = g_strdupv (args);
  g_autoptr (GError) error = NULL;
  gboolean parsed = g_option_context_parse_strv (context, &copy, &error);
  if (words == NULL)
    words = g_new0 (char *, 1);

  if (!parsed)
    dfs_command_misused (self, "%s", error->message);
  else if (g_strv_length (words) < least)
    dfs_command_misused (self, "An argument is missing");
  else if (g_strv_length (words) > most)
    dfs_command_misused (self, "The argument '%s' is one too many", words[most]);
  else
    return g_steal_pointer (&words);
  return NULL;
}

gboolean
dfs_command_take_duration (const DfsCommand *self, const char *option, const char *text,
                           double *out_seconds)
{
  if (text == NULL || dfs_duration_parse (text, out_seconds))
    return TRUE;
  dfs_command_misused (
      self, "%s takes a duration that is not negative, such as " DFS_DURATION_EXAMPLES, option);
  return FALSE;
}

gboolean
dfs_command_take_seconds (const DfsCommand *self, const char *option, const char *text,
                          guint *out_seconds)
{
  if (text == NULL || dfs_duration_parse_whole (text, G_MAXINT32, out_seconds))
    return TRUE;
  dfs_command_misused (
      self, "%s takes whole seconds that are not negative, such as " DFS_DURATION_EXAMPLES, option);
  return FALSE;
}

gboolean
dfs_command_check_name (const DfsCommand *self, const char *name)
{
  if (name == NULL || dfs_name_is_valid (name))
    return TRUE;
  dfs_command_misused (
      self,
      "A name is up to 40 letters, digits, '.', '_' and '-', and starts with a letter or a digit");
  return FALSE;
}

/* Removes POOL/ from the start of @word, which is nullable, and keeps that pool in @inout_pool. */
static gboolean
split_off_pool (const DfsCommand *self, char *word, char **inout_pool)
{
  const char *slash = word != NULL ? strchr (word, '/') : NULL;
  if (slash == NULL)
    return TRUE;
  g_autofree char *pool = g_strndup (word, slash - word);
  if (*inout_pool != NULL && !g_str_equal (*inout_pool, pool))
    {
      dfs_command_misused (
          self, "'%s' is not in the pool %s; 'differently cp' copies files between pools", word,
          *inout_pool);
      return FALSE;
    }
  memmove (word, slash + 1, strlen (slash + 1) + 1);
  if (*inout_pool == NULL)
    *inout_pool = g_steal_pointer (&pool);
  return TRUE;
}

gboolean
dfs_command_take_name (const DfsCommand *self, char *word, gboolean is_snapshot, char **inout_pool)
{
  if (!split_off_pool (self, word, inout_pool))
    return FALSE;
  if (is_snapshot && word != NULL && *word == '@')
    memmove (word, word + 1, strlen (word));
  return dfs_command_check_name (self, word);
}

gboolean
dfs_command_take_pool (const DfsCommand *self, char **inout_pool, DfsOrigin *origin, char *name)
{
  if (!dfs_command_take_name (self, name, FALSE, inout_pool)
      || !dfs_command_take_name (self, origin->from, TRUE, inout_pool))
    return FALSE;
  if (*inout_pool == NULL)
    {
      dfs_command_misused (self, "--pool is missing; 'differently check' lists the pools");
      return FALSE;
    }
  dfs_remedy_note_subject (*inout_pool, name);
  return TRUE;
}

gboolean
dfs_command_take_origin (const DfsCommand *self, DfsOrigin *origin)
{
  if (origin->from != NULL && origin->template != NULL)
    {
      dfs_command_misused (
          self, "Give either --from or --template, since a snapshot brings its own template");
      return FALSE;
    }
  return dfs_command_take_seconds (self, "--ttl", origin->ttl_text, &origin->ttl);
}

void
dfs_origin_clear (DfsOrigin *self)
{
  g_free (self->from);
  g_free (self->template);
  g_free (self->ttl_text);
}

GOptionEntry
dfs_env_option (GStrv *assignments)
{
  return (
      GOptionEntry){ "env",       'e',
                     0,           G_OPTION_ARG_FILENAME_ARRAY,
                     assignments, "Set a variable, or with K alone pass yours on; may be repeated",
                     "K=V" };
}

GHashTable *
dfs_command_take_env (const DfsCommand *self, char **assignments)
{
  g_autoptr (GHashTable) env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  for (; assignments != NULL && *assignments != NULL; assignments++)
    {
      g_auto (GStrv) parts = g_strsplit (*assignments, "=", 2);
      if (parts[0] == NULL || !dfs_variable_name_is_valid (parts[0]))
        {
          dfs_command_misused (self, "--env takes NAME=VALUE or NAME, where NAME is letters, "
                                     "digits and '_', and starts with no digit");
          return NULL;
        }
      const char *value = parts[1] ?: g_getenv (parts[0]);
      if (value == NULL)
        {
          dfs_command_misused (
              self,
              "--env %s passes your own value, but you have none; export it, or give NAME=VALUE",
              parts[0]);
          return NULL;
        }
      g_hash_table_insert (env, g_strdup (parts[0]), g_strdup (value));
    }
  return g_steal_pointer (&env);
}

char *
dfs_command_dup_state_dir (void)
{
  return g_strdup (dfs_common_options.state_dir) ?: dfs_config_default_state_dir ();
}

DfsPools *
dfs_command_open_pool (const char *name, DfsIntent intent, GError **error)
{
  const DfsPoolsOptions options = {
    .config_file = dfs_common_options.config_file,
    .only = name,
    .intent = intent,
    .pool.state_dir = dfs_common_options.state_dir,
  };
  return dfs_pools_new (&options, error);
}

void
dfs_for_each_at_once (GPtrArray *items, GThreadFunc func)
{
  g_autoptr (GPtrArray) threads = g_ptr_array_new ();
  for (guint i = 0; i < items->len; i++)
    {
      GThread *thread = dfs_thread_new ("each", func, items->pdata[i], NULL);
      if (thread != NULL)
        g_ptr_array_add (threads, thread);
      else
        func (items->pdata[i]);
    }
  for (guint i = 0; i < threads->len; i++)
    g_thread_join (threads->pdata[i]);
}
