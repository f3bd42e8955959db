/* How the parser fills in a DfsPoolConfig. */
#pragma once

#include "base/config/config.h"

/* @key is as the file spells it. */
gboolean dfs_pool_config_set (DfsPoolConfig *self, const char *key, const char *value,
                              GError **error);

/* Returns: (transfer full): the one spelling of @key: lower case, but for a variable's name */
char *dfs_config_fold_key (const char *key);
