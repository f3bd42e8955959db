/* The lines of a configuration file, whatever they mean. */
#pragma once

#include <glib.h>

#define DFS_CONFIG_EXAMPLE                                                                         \
  "Write a line such as '[pool NAME]', and under it one 'KEY=VALUE' to a line, such as "           \
  "'adapter=local'"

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
