/* Plain words for what is wrong with a YAML file. */
#pragma once

#include <glib.h>
#include <yaml.h>

/* Sets @error to what @parser has failed on in @text. Returns %FALSE. */
gboolean dfs_yaml_fail_to_parse (const char *file, const char *text, const yaml_parser_t *parser,
                                 GError **error);

/**
 * dfs_yaml_blame_line:
 *
 * Replaces @inout_error if a line of @text has a mistake that is hard to see, such as a tab. Those
 * make a parser fail later and for another reason. Some are valid in places, as inside quotes, so
 * call it only for a file that has failed.
 */
void dfs_yaml_blame_line (const char *file, const char *text, GError **inout_error);
