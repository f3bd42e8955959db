/* Changes a pool's keys in the text of a configuration file. All other text stays. */
#pragma once

#include <glib.h>

/**
 * dfs_config_change_text:
 * @text: decoded; its syntax must be right, but its values need not be
 * @value: (nullable): %NULL removes the key
 *
 * Returns: (transfer full): text that reads the same but for that key of that pool
 */
char *dfs_config_change_text (const char *file, const char *text, const char *pool, const char *key,
                              const char *value, GError **error);
