/* The network that a user asks for when a sandbox is made. */
#pragma once

#include <glib.h>

/* Each list is nullable. */
typedef struct
{
  GStrv allow_hosts;
  GStrv gateways;
  GStrv reverses; /* each PORT or PORT:LOCAL */
} DfsNetworkOptions;

/* @self is nullable. */
DfsNetworkOptions dfs_network_options_copy (const DfsNetworkOptions *self);
void dfs_network_options_clear (DfsNetworkOptions *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsNetworkOptions, dfs_network_options_clear)
