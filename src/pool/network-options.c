#include "pool/network-options.h"

DfsNetworkOptions
dfs_network_options_copy (const DfsNetworkOptions *self)
{
  if (self == NULL)
    return (DfsNetworkOptions){ 0 };
  return (DfsNetworkOptions){
    .allow_hosts = g_strdupv (self->allow_hosts),
    .gateways = g_strdupv (self->gateways),
    .reverses = g_strdupv (self->reverses),
  };
}

void
dfs_network_options_clear (DfsNetworkOptions *self)
{
  g_clear_pointer (&self->allow_hosts, g_strfreev);
  g_clear_pointer (&self->gateways, g_strfreev);
  g_clear_pointer (&self->reverses, g_strfreev);
}
