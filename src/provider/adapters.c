/* The table of adapters. */
#include "provider/provider.h"

extern const DfsAdapter dfs_adapter_local;
extern const DfsAdapter dfs_adapter_gcp;
extern const DfsAdapter dfs_adapter_e2b;
extern const DfsAdapter dfs_adapter_daytona;
extern const DfsAdapter dfs_adapter_cloud_run;

const DfsAdapter *const *
dfs_adapters (void)
{
  static const DfsAdapter *const adapters[] = {
    &dfs_adapter_local,   &dfs_adapter_gcp,       &dfs_adapter_e2b,
    &dfs_adapter_daytona, &dfs_adapter_cloud_run, NULL,
  };
  return adapters;
}
