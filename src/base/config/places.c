/* The default paths of the user's configuration, secrets and state. */
#include "base/config/config.h"

char *
dfs_config_default_file (void)
{
  return g_build_filename (g_get_user_config_dir (), "differently", "pools.conf", NULL);
}

char *
dfs_config_default_state_dir (void)
{
  return g_build_filename (g_get_user_state_dir (), "differently", NULL);
}

char *
dfs_config_secret_file (const char *name)
{
  return g_build_filename (g_get_user_config_dir (), "differently", "secrets", name, NULL);
}

char *
dfs_config_resolve_path (const char *file, const char *path)
{
  if (g_str_equal (path, "~") || g_str_has_prefix (path, "~/"))
    return g_build_filename (g_get_home_dir (), path + 1, NULL);
  if (g_path_is_absolute (path))
    return g_strdup (path);
  g_autofree char *absolute = g_canonicalize_filename (file ?: "pools.conf", NULL);
  g_autofree char *folder = g_path_get_dirname (absolute);
  return g_build_filename (folder, path, NULL);
}
