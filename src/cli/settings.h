/* The KEY=VALUE settings of a pool that is in no configuration file yet. */
#pragma once

#include "provider/provider.h"

/* Does nothing if @value is %NULL. */
void dfs_settings_add (GStrvBuilder *settings, const char *key, const char *value);
/* Returns: (transfer full): the provider that a pool @name with @settings would have */
DfsProvider *dfs_settings_make_provider (const char *name, char **settings, GError **error);
/* Likewise for a pool that was parsed. */
DfsProvider *dfs_settings_try_pool (DfsPoolConfig *pool, GError **error);

/* Fails if @requirements lack a key: any if @changes is %NULL, or else one that those change. */
gboolean dfs_settings_require_keys (GPtrArray *requirements, char **changes, GError **error);
void dfs_settings_warn_unmet (GPtrArray *requirements);
