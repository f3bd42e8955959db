/* The lines of a configuration file, whatever they mean. */
#pragma once

#include <glib.h>

#define DFS_CONFIG_EXAMPLE                                                                         \
  "Write a line such as '[pool NAME]', and under it one 'KEY=VALUE' to a line, such as "           \
  "'adapter=local'"

#define DFS_CONFIG_FENCE_CAUSE "this is a Markdown fence, which was copied with the text"
#define DFS_CONFIG_FENCE_REMEDY "Remove the lines that start with ``` or ~~~"

enum
{
  DFS_CONFIG_MAX_BYTES = 1 << 20,
};

/* A section's heading, or a setting. */
typedef struct
{
  guint number;
  char *section; /* NULL for a setting */
  char *key;
  char *value;
} DfsConfigLine;

void dfs_config_line_free (gpointer data);

/* Returns: (transfer full): @file's bytes, with a NUL after them */
GBytes *dfs_config_read (const char *file, GError **error);

/* Returns: (transfer full): @text with no byte order mark, and in UTF-8 if it was UTF-16 */
char *dfs_config_decode (const char *file, const char *text, gsize length, GError **error);

/* Returns: (transfer full) (element-type DfsConfigLine): all but blank lines and comments */
GPtrArray *dfs_config_split (const char *file, const char *text, gsize length, GError **error);

/* Returns: (transfer full): @value as a line must spell it */
char *dfs_config_quote (const char *value);

/* Returns: (transfer full): the KEY=VALUE @line with @quoted as its value, and with its comment */
char *dfs_config_replace_value (const char *line, const char *quoted);

/* Returns: (transfer full): @text without the odd spaces and typographic quotes that a word
 * processor puts around a value */
char *dfs_config_unwrap (const char *text);
gboolean dfs_config_has_odd_space (const char *text);

/* The size of @text's first line, with its line break. */
gsize dfs_config_line_size (const char *text);
/* The line break that @text uses. */
const char *dfs_config_newline_of (const char *text);
