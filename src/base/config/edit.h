/* Changes to the configuration on disk. */
#pragma once

#include "base/config/config.h"

/* Stores @value at dfs_config_secret_file(), with mode 0600, in place of any earlier one. */
gboolean dfs_config_put_secret (const char *name, GBytes *value, GError **error);

/**
 * dfs_config_format_pool:
 * @settings: %NULL-ended "KEY=VALUE" strings; each value is taken literally
 *
 * Returns: (transfer full): a [pool @name] section from which every value reads back unchanged.
 *   Give it to dfs_config_parse() to check the pool before adding it.
 */
char *dfs_config_format_pool (const char *name, const char *const *settings, GError **error);

/* Gives %DFS_ERROR_EXISTS if the file of @config defines that pool. */
gboolean dfs_config_check_pool_is_new (const DfsConfig *config, const char *name, GError **error);

/**
 * dfs_config_add_pool:
 * @file: made, with its folders, if it is missing
 *
 * Atomically appends dfs_config_format_pool() to @file, whose text and mode stay. Changes nothing
 * unless the result parses, and gives %DFS_ERROR_EXISTS if the file has that pool. The adapter's
 * own keys are for the caller to check, with dfs_provider_new().
 */
gboolean dfs_config_add_pool (const char *file, const char *name, const char *const *settings,
                              GError **error);

/* Atomically takes the pool's heading and keys out of @file. Comments on lines of their own stay.
 */
gboolean dfs_config_remove_pool (const char *file, const char *name, GError **error);

typedef gboolean (*DfsPoolCheckFunc) (DfsPoolConfig *pool, gpointer data, GError **error);

/**
 * dfs_config_change_pool:
 * @changes: %NULL-ended: "KEY=VALUE" sets a key, and "KEY" removes it
 *
 * Atomically changes those keys in @file, whose other text and mode stay. Changes nothing unless
 * the result parses and @check takes the new pool.
 */
gboolean dfs_config_change_pool (const char *file, const char *name, const char *const *changes,
                                 DfsPoolCheckFunc check, gpointer data, GError **error);
