#include "cli/settings.h"

#include "base/config/edit.h"
#include "cli/command.h"

#define RETRY_TIMEOUT DFS_SECONDS (60)

void
dfs_settings_add (GStrvBuilder *settings, const char *key, const char *value)
{
  g_autofree char *setting = value != NULL ? g_strconcat (key, "=", value, NULL) : NULL;
  if (setting != NULL)
    g_strv_builder_add (settings, setting);
}

DfsProvider *
dfs_settings_make_provider (const char *name, char **settings, GError **error)
{
  g_autofree char *text = dfs_config_format_pool (name, (const char *const *) settings, error);
  g_autoptr (DfsConfig) config =
      text != NULL ? dfs_config_parse ("the command line", text, strlen (text), error) : NULL;
  g_autofree char *default_state_dir = dfs_config_default_state_dir ();
  const char *state_dir = dfs_common_options.state_dir;
  const DfsProviderOptions options = { state_dir != NULL ? state_dir : default_state_dir,
                                       RETRY_TIMEOUT };
  return config != NULL ? dfs_provider_new (dfs_config_find_pool (config, name), &options, error)
                        : NULL;
}
