/* The table of adapters. */
#include "provider/provider.h"

extern const DfsAdapter dfs_adapter_local;
extern const DfsAdapter dfs_adapter_gcp;
extern const DfsAdapter dfs_adapter_e2b;
extern const DfsAdapter dfs_adapter_daytona;
extern const DfsAdapter dfs_adapter_cloud_run;
extern const DfsAdapter dfs_adapter_docker;
extern const DfsAdapter dfs_adapter_kubernetes;
extern const DfsAdapter dfs_adapter_ssh;

const DfsAdapter *const *
dfs_adapters (void)
{
  static const DfsAdapter *const adapters[] = {
    &dfs_adapter_local,      &dfs_adapter_gcp,       &dfs_adapter_e2b,
    &dfs_adapter_daytona,    &dfs_adapter_cloud_run, &dfs_adapter_docker,
    &dfs_adapter_kubernetes, &dfs_adapter_ssh,       NULL,
  };
  return adapters;
}

static const DfsAdapter *
find_adapter (const DfsPoolConfig *config, GError **error)
{
  g_autoptr (GString) remedy = g_string_new ("Use one of:");
  for (const DfsAdapter *const *row = dfs_adapters (); *row != NULL; row++)
    {
      if (g_str_equal ((*row)->name, config->adapter)
          || g_strcmp0 ((*row)->alias, config->adapter) == 0)
        return *row;
      g_string_append_printf (remedy, " %s", (*row)->name);
    }
  dfs_pool_config_fail (config, "adapter", error, remedy->str, "there is no adapter '%s'",
                        config->adapter);
  return NULL;
}

DfsProvider *
dfs_provider_new (DfsPoolConfig *config, const DfsProviderOptions *options, GError **error)
{
  const DfsAdapter *adapter = find_adapter (config, error);
  return adapter != NULL ? dfs_provider_new_with_adapter (adapter, config, options, error) : NULL;
}
