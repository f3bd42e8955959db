#include "base/config/change.h"

#include "base/config/keys.h"
#include "base/config/yaml-edit.h"
#include "base/config/yaml-syntax.h"
#include "base/error.h"

/* A file's lines, and where a key of a pool is among them. */
typedef struct
{
  GPtrArray *lines;
  const DfsConfigLine *heading; /* these three are nullable */
  const DfsConfigLine *last;    /* of the pool */
  const DfsConfigLine *setting;
} Place;

static void
place_clear (Place *self)
{
  g_clear_pointer (&self->lines, g_ptr_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Place, place_clear)

static gboolean
locate (Place *self, const char *file, const char *text, const char *pool, const char *key,
        GError **error)
{
  self->lines = (dfs_config_is_yaml (file) ? dfs_config_split_yaml
                                           : dfs_config_split) (file, text, strlen (text), error);
  if (self->lines == NULL)
    return FALSE;
  g_autofree char *name = g_regex_escape_string (pool, -1);
  g_autofree char *heading = g_strdup_printf ("^(?i:pool)\\s+([\"']?)%s\\1$", name);
  g_autofree char *wanted = dfs_config_fold_key (key);
  for (guint i = 0; i < self->lines->len; i++)
    {
      const DfsConfigLine *line = self->lines->pdata[i];
      if (line->section != NULL && self->heading != NULL)
        break;
      if (line->section != NULL && g_regex_match_simple (heading, line->section, 0, 0))
        self->heading = line;
      if (self->heading == NULL)
        continue;
      self->last = line;
      g_autofree char *folded = dfs_config_fold_key (line->key ?: "");
      if (g_str_equal (folded, wanted))
        self->setting = line;
    }
  return TRUE;
}

static char *
change_ini (const char *text, const Place *place, const char *key, const char *value)
{
  const char *start = text;
  for (guint number = 1; number < (place->setting ?: place->last)->number; number++)
    start += dfs_config_line_size (start);
  g_autofree char *old = g_strndup (start, strcspn (start, "\r\n"));
  g_autofree char *quoted = dfs_config_quote (value ?: "");
  const char *rest = start + (value != NULL ? strlen (old) : dfs_config_line_size (start));
  g_autofree char *line = NULL;
  if (value == NULL)
    line = g_strdup ("");
  else if (place->setting != NULL)
    line = dfs_config_replace_value (old, quoted);
  else
    line = g_strconcat (old, dfs_config_newline_of (text), key, "=", quoted, NULL);
  return g_strdup_printf ("%.*s%s%s", (int) (start - text), text, line, rest);
}

static char *
describe_other_lines (const Place *place)
{
  GString *text = g_string_new (NULL);
  for (guint i = 0; i < place->lines->len; i++)
    {
      const DfsConfigLine *line = place->lines->pdata[i];
      if (line != place->setting)
        g_string_append_printf (text, "%s=%s\n", line->section ?: line->key, line->value ?: "");
    }
  return g_string_free (text, FALSE);
}

static gboolean
differs_only_in_setting (const Place *before, const Place *after, const char *value)
{
  g_autofree char *old_rest = describe_other_lines (before);
  g_autofree char *new_rest = describe_other_lines (after);
  return g_str_equal (old_rest, new_rest)
         && g_strcmp0 (after->setting != NULL ? after->setting->value : NULL, value) == 0;
}

char *
dfs_config_change_text (const char *file, const char *text, const char *pool, const char *key,
                        const char *value, GError **error)
{
  g_auto (Place) before = { 0 };
  if (!locate (&before, file, text, pool, key, error))
    return NULL;
  if (before.heading == NULL)
    {
      dfs_fail (error, DFS_ERROR_NOT_FOUND,
                "'differently admin pool add' defines one, also in place of a built-in pool",
                "%s has no pool %s", file, pool);
      return NULL;
    }
  if (value == NULL && before.setting == NULL)
    {
      dfs_fail (error, DFS_ERROR_NOT_FOUND, "Check its spelling", "%s has no key %s in pool %s",
                file, key, pool);
      return NULL;
    }
  g_autofree char *changed = dfs_config_is_yaml (file) ? dfs_yaml_set_key (text, pool, key, value)
                                                       : change_ini (text, &before, key, value);
  g_auto (Place) after = { 0 };
  if (locate (&after, file, changed, pool, key, NULL)
      && differs_only_in_setting (&before, &after, value))
    return g_steal_pointer (&changed);
  dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Change it with an editor",
            "%s, line %u: the key %s of pool %s cannot be changed on its own, as when an anchor "
            "shares it",
            file, (before.setting ?: before.heading)->number, key, pool);
  return NULL;
}
