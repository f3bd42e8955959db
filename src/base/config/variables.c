#include "base/config/variables.h"

#include "base/config/config.h"
#include "base/error.h"

#define NAME "([A-Za-z_][A-Za-z0-9_]*)"
#define REFERENCE "\\$(?|" NAME "|\\{" NAME "\\})"
#define REFERENCE_OR_HOME REFERENCE "|(?<![^:])~(?![^/:])"

gboolean
dfs_variable_is_expanded (const char *name, const char *value)
{
  return g_str_has_suffix (name, "PATH")
         && g_regex_match_simple (REFERENCE_OR_HOME, value, G_REGEX_RAW, 0);
}

gboolean
dfs_variable_has_literal_reference (const char *name, const char *value)
{
  return !dfs_variable_is_expanded (name, value)
         && g_regex_match_simple (REFERENCE, value, G_REGEX_RAW, 0);
}

/* Ends the single quotes around the match. */
static gboolean
append_reference (const GMatchInfo *match, GString *out, gpointer data G_GNUC_UNUSED)
{
  g_autofree char *name = g_match_info_fetch (match, 1);
  g_string_append_printf (out, "'\"${%s-}\"'", name != NULL && *name != '\0' ? name : "HOME");
  return FALSE;
}

static char *
quote_with_references (const char *value)
{
  g_autoptr (GString) inner = g_string_new (value);
  g_string_replace (inner, "'", "'\\''", 0);
  g_autoptr (GRegex) regex = g_regex_new (REFERENCE_OR_HOME, G_REGEX_RAW, 0, NULL);
  g_autofree char *replaced =
      g_regex_replace_eval (regex, inner->str, -1, 0, 0, append_reference, NULL, NULL);
  return g_strconcat ("'", replaced, "'", NULL);
}

/* A search path may refer to a literal variable, and PATH to another search path. */
typedef enum
{
  LITERAL,
  SEARCH_PATH,
  PATH_ITSELF,
} Turn;

static Turn
turn_of (const char *name, const char *value)
{
  if (!dfs_variable_is_expanded (name, value))
    return LITERAL;
  return g_str_equal (name, "PATH") ? PATH_ITSELF : SEARCH_PATH;
}

void
dfs_append_exports (GString *text, GHashTable *env)
{
  for (Turn turn = LITERAL; env != NULL && turn <= PATH_ITSELF; turn++)
    {
      GHashTableIter iter;
      g_hash_table_iter_init (&iter, env);
      for (gpointer name, value; g_hash_table_iter_next (&iter, &name, &value);)
        {
          if (turn_of (name, value) != turn)
            continue;
          g_autofree char *quoted =
              turn == LITERAL ? g_shell_quote (value) : quote_with_references (value);
          g_string_append_printf (text, "export %s=%s\n", (const char *) name, quoted);
        }
    }
}

gboolean
dfs_variables_check (GHashTable *env, GError **error)
{
  if (env == NULL)
    return TRUE;
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, env);
  while (g_hash_table_iter_next (&iter, &name, NULL))
    if (!dfs_variable_name_is_valid (name))
      return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                       "Use letters, digits and underscores, with no digit first",
                       "'%.100s' is not a variable's name", (const char *) name);
  return TRUE;
}

static void
add_variable (gpointer name, gpointer value, gpointer env)
{
  g_hash_table_replace (env, g_strdup (name), g_strdup (value));
}

void
dfs_variables_add (GHashTable *env, GHashTable *source)
{
  if (source != NULL)
    g_hash_table_foreach (source, add_variable, env);
}
