/* Pools as YAML. */
#pragma once

#include "base/config/syntax.h"

gboolean dfs_config_is_yaml (const char *file);

/* As dfs_config_split(): the sections and settings that an INI file with these pools would have. */
GPtrArray *dfs_config_split_yaml (const char *file, const char *text, gsize length, GError **error);

/* @settings: "KEY=VALUE" strings that dfs_config_format_pool() has taken
 * Returns: (transfer full): an item for the list of pools */
char *dfs_config_format_yaml (const char *name, const char *const *settings);
