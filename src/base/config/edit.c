#include "base/config/edit.h"

#include "base/config/change.h"
#include "base/config/files.h"
#include "base/config/yaml-syntax.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define NEW_FILE "[differently]\nversion=1\n"
#define KEY_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"

static gboolean
check_name (const char *what, const char *name, GError **error)
{
  return dfs_name_is_valid (name)
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Use 1 to 40 letters, digits, '.', '_' and '-', with a letter or digit first",
                      "'%s' is not a valid name for a %s", name, what);
}

gboolean
dfs_config_put_secret (const char *name, GBytes *value, GError **error)
{
  if (!check_name ("secret", name, error))
    return FALSE;
  if (g_bytes_get_size (value) == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give a file that holds the key",
                     "The secret is empty");
  g_autofree char *file = dfs_config_secret_file (name);
  g_autofree char *folder = g_path_get_dirname (file);
  return dfs_make_folder (folder, error)
         && dfs_replace_file (file, g_bytes_get_data (value, NULL), g_bytes_get_size (value), 0600,
                              error);
}

static gboolean
check_setting (const char *setting, GError **error)
{
  int length = (int) strspn (setting, KEY_CHARACTERS);
  if (length == 0 || setting[length] != '=')
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Write it as in ttl=3600",
                     "The setting that starts with '%.*s' is not KEY=VALUE", length, setting);
  const char *value = setting + length + 1;
  if (strpbrk (value, "\r\n") != NULL || !g_utf8_validate (value, -1, NULL))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give one line of UTF-8 text",
                     "The value of %.*s has a line break or is not UTF-8", length, setting);
  return TRUE;
}

static gboolean
append_setting (GString *text, const char *setting, GError **error)
{
  if (!check_setting (setting, error))
    return FALSE;
  int length = (int) strcspn (setting, "=");
  g_autofree char *quoted = dfs_config_quote (setting + length + 1);
  g_string_append_printf (text, "%.*s=%s\n", length, setting, quoted);
  return TRUE;
}

char *
dfs_config_format_pool (const char *name, const char *const *settings, GError **error)
{
  if (!check_name ("pool", name, error))
    return NULL;
  g_autoptr (GString) text = g_string_new (NULL);
  g_string_printf (text, "[pool %s]\n", name);
  for (; *settings != NULL; settings++)
    if (!append_setting (text, *settings, error))
      return NULL;
  return g_strdup (text->str);
}

static char *
read_text (const char *file, GError **error)
{
  g_autoptr (GBytes) bytes = dfs_config_read (file, error);
  if (bytes == NULL)
    return NULL;
  return dfs_config_decode (file, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes), error);
}

gboolean
dfs_config_check_pool_is_new (const DfsConfig *config, const char *name, GError **error)
{
  const DfsPoolConfig *pool = dfs_config_find_pool (config, name);
  return pool == NULL || pool->file == NULL
         || dfs_fail (error, DFS_ERROR_EXISTS,
                      "Change it with 'differently admin pool set', or choose another name",
                      "%s already has a pool %s", config->file, name);
}

static gboolean
append_section (const char *file, const char *name, const char *section, GError **error)
{
  struct stat status = { .st_mode = 0600 };
  gboolean is_new = stat (file, &status) != 0 && errno == ENOENT;
  g_autofree char *before = is_new ? g_strdup (NEW_FILE) : read_text (file, error);
  g_autoptr (DfsConfig) present =
      before != NULL ? dfs_config_parse (file, before, strlen (before), error) : NULL;
  if (present == NULL || !dfs_config_check_pool_is_new (present, name, error))
    return FALSE;

  g_autoptr (GString) added = g_string_new (g_str_has_suffix (before, "\n") ? "\n" : "\n\n");
  g_string_append (added, section);
  if (strstr (before, "\r\n") != NULL)
    g_string_replace (added, "\n", "\r\n", 0);
  g_autofree char *after = g_strconcat (before, added->str, NULL);
  g_autoptr (DfsConfig) config = dfs_config_parse (file, after, strlen (after), error);
  return config != NULL
         && dfs_replace_file (file, after, strlen (after), status.st_mode & 0777, error);
}

gboolean
dfs_config_add_pool (const char *file, const char *name, const char *const *settings,
                     GError **error)
{
  g_autofree char *section = dfs_config_format_pool (name, settings, error);
  /* A symlink into someone's dotfiles stays a symlink. */
  g_autofree char *target = realpath (file, NULL) ?: g_strdup (file);
  g_autofree char *folder = g_path_get_dirname (target);
  if (section == NULL || !dfs_make_folder (folder, error))
    return FALSE;
  g_auto (DfsFd) lock = dfs_lock_folder (folder, NULL, error);
  return lock >= 0 && append_section (target, name, section, error);
}

static char *
without_pool (const char *text, const DfsPoolConfig *pool)
{
  g_autoptr (GList) numbers =
      g_list_prepend (g_hash_table_get_values (pool->lines), GUINT_TO_POINTER (pool->line));
  GString *rest = g_string_new (NULL);
  for (guint number = 1; *text != '\0'; number++)
    {
      gsize size = dfs_config_line_size (text);
      if (g_list_find (numbers, GUINT_TO_POINTER (number)) == NULL)
        g_string_append_len (rest, text, (gssize) size);
      text += size;
    }
  return g_string_free (rest, FALSE);
}

gboolean
dfs_config_remove_pool (const char *file, const char *name, GError **error)
{
  g_autofree char *target = realpath (file, NULL) ?: g_strdup (file);
  g_autofree char *folder = g_path_get_dirname (target);
  g_auto (DfsFd) lock = dfs_lock_folder (folder, NULL, error);
  g_autofree char *before = lock >= 0 ? read_text (target, error) : NULL;
  g_autoptr (DfsConfig) config =
      before != NULL ? dfs_config_parse (file, before, strlen (before), error) : NULL;
  if (config == NULL)
    return FALSE;
  const DfsPoolConfig *pool = dfs_config_find_pool (config, name);
  if (pool == NULL || pool->file == NULL)
    return dfs_fail (error, DFS_ERROR_NOT_FOUND, "'differently admin pool list' shows the pools",
                     "%s has no pool %s", file, name);
  if (dfs_config_is_yaml (file))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Delete that item with an editor",
                     "A pool is not removed from YAML; pool %s starts on line %u of %s", name,
                     pool->line, file);
  struct stat status = { .st_mode = 0600 };
  stat (target, &status);
  g_autofree char *after = without_pool (before, pool);
  return dfs_replace_file (target, after, strlen (after), status.st_mode & 0777, error);
}

static char *
apply_change (const char *file, const char *text, const char *name, const char *change,
              GError **error)
{
  const char *equals = strchr (change, '=');
  if (equals != NULL && !check_setting (change, error))
    return NULL;
  g_autofree char *key = g_strndup (change, strcspn (change, "="));
  return dfs_config_change_text (file, text, name, key, equals != NULL ? equals + 1 : NULL, error);
}

gboolean
dfs_config_change_pool (const char *file, const char *name, const char *const *changes,
                        DfsPoolCheckFunc check, gpointer data, GError **error)
{
  g_autofree char *target = realpath (file, NULL) ?: g_strdup (file);
  g_autofree char *folder = g_path_get_dirname (target);
  g_auto (DfsFd) lock =
      check_name ("pool", name, error) ? dfs_lock_folder (folder, NULL, error) : -1;
  g_autofree char *text = lock >= 0 ? read_text (target, error) : NULL;
  for (; text != NULL && *changes != NULL; changes++)
    {
      g_autofree char *before = text;
      text = apply_change (file, before, name, *changes, error);
    }
  g_autoptr (DfsConfig) config =
      text != NULL ? dfs_config_parse (file, text, strlen (text), error) : NULL;
  if (config == NULL || !check (dfs_config_find_pool (config, name), data, error))
    {
      g_prefix_error (error, "Nothing was changed: ");
      return FALSE;
    }
  struct stat status = { .st_mode = 0600 };
  stat (target, &status);
  return dfs_replace_file (target, text, strlen (text), status.st_mode & 0777, error);
}
