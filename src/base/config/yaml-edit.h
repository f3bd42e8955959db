/* Changes one key in the text of a YAML file, and leaves its layout and comments alone. */
#pragma once

#include <glib.h>

/**
 * dfs_yaml_set_key:
 * @text: decoded, and taken by dfs_config_split_yaml()
 * @value: (nullable): %NULL removes the key
 *
 * Anchors and merges can make the result differ in more than that key, so the caller must check it.
 *
 * Returns: (transfer full): the new text, which is the old one if it finds nothing to change
 */
char *dfs_yaml_set_key (const char *text, const char *pool, const char *key, const char *value);
