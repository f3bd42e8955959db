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
