#include "shell/read/change-query.h"

#include "shell/codec.h"

enum
{
  MAX_PLAIN_PARENT_BYTES = 16, /* a variable would save nothing */
  MAX_ARGUMENT_BYTES = 90000,  /* of one find */
  COMMAND_OVERHEAD = 48,       /* the text of a command besides its paths */
};

/* One call of dfs_changes. */
typedef struct
{
  GString *counted; /* these two hold shell words */
  GString *listed;
  guint counted_dirs;
  gsize argument_bytes;
} Command;

/* How the text refers to one path. */
typedef struct
{
  char *word; /* with a space before it */
  guint index;
  gboolean has_variable;
} Spelling;

struct DfsChangeQuery
{
  GPtrArray *paths;
  GHashTable *spellings; /* by path */
  GString *assignments;
  GArray *commands;
  gsize command_bytes;
};

static void
command_clear (gpointer data)
{
  Command *command = data;
  g_string_free (command->counted, TRUE);
  g_string_free (command->listed, TRUE);
}

static void
spelling_free (gpointer data)
{
  g_autofree Spelling *spelling = data;
  g_free (spelling->word);
}

DfsChangeQuery *
dfs_change_query_new (void)
{
  DfsChangeQuery *self = g_new0 (DfsChangeQuery, 1);
  self->paths = g_ptr_array_new_with_free_func (g_free);
  self->spellings = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, spelling_free);
  self->assignments = g_string_new (NULL);
  self->commands = g_array_new (FALSE, FALSE, sizeof (Command));
  g_array_set_clear_func (self->commands, command_clear);
  return self;
}

void
dfs_change_query_free (DfsChangeQuery *self)
{
  g_hash_table_unref (self->spellings);
  g_ptr_array_unref (self->paths);
  g_string_free (self->assignments, TRUE);
  g_array_unref (self->commands);
  g_free (self);
}

static char *
spell (DfsChangeQuery *self, const char *path)
{
  g_autofree char *parent_path = g_path_get_dirname (path);
  gsize length = strlen (parent_path);
  Spelling *parent =
      length > MAX_PLAIN_PARENT_BYTES ? g_hash_table_lookup (self->spellings, parent_path) : NULL;
  if (parent == NULL)
    {
      GString *word = g_string_new (NULL);
      dfs_shell_append (word, path);
      return g_string_free (word, FALSE);
    }
  if (!parent->has_variable)
    g_string_append_printf (self->assignments, "d%u=%s\n", parent->index, parent->word + 1);
  parent->has_variable = TRUE;
  g_autofree char *name = g_shell_quote (path + length);
  return g_strdup_printf (" \"$d%u\"%s", parent->index, name);
}

/* Returns the last command, or a new one if that has no room for @bytes more. */
static Command *
reserve_arguments (DfsChangeQuery *self, gsize bytes)
{
  GArray *commands = self->commands;
  if (commands->len == 0
      || g_array_index (commands, Command, commands->len - 1).argument_bytes + bytes
             > MAX_ARGUMENT_BYTES)
    {
      Command added = { .counted = g_string_new (NULL), .listed = g_string_new (NULL) };
      g_array_append_val (commands, added);
      self->command_bytes += COMMAND_OVERHEAD;
    }
  Command *command = &g_array_index (commands, Command, commands->len - 1);
  command->argument_bytes += bytes;
  return command;
}

void
dfs_change_query_take_dir (DfsChangeQuery *self, char *path, gboolean only_count)
{
  Spelling spelling = { .word = spell (self, path), .index = self->paths->len };
  Command *command = reserve_arguments (self, strlen (path) + 1);
  g_string_append (only_count ? command->counted : command->listed, spelling.word);
  command->counted_dirs += only_count;
  self->command_bytes += strlen (spelling.word);
  g_ptr_array_add (self->paths, path);
  g_hash_table_insert (self->spellings, path, g_memdup2 (&spelling, sizeof spelling));
}

GPtrArray *
dfs_change_query_get_paths (DfsChangeQuery *self)
{
  return self->paths;
}

gsize
dfs_change_query_get_size (DfsChangeQuery *self)
{
  return self->assignments->len + self->command_bytes;
}

void
dfs_change_query_write (DfsChangeQuery *self, gint64 since_seconds, GString *body)
{
  g_string_append_printf (body, "%sdfs_begin", self->assignments->str);
  for (guint i = 0; i < self->commands->len; i++)
    {
      const Command *command = &g_array_index (self->commands, Command, i);
      g_string_append_printf (body, "\ndfs_changes %" G_GINT64_FORMAT " %u%s%s", since_seconds,
                              command->counted_dirs, command->counted->str, command->listed->str);
    }
}
