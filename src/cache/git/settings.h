/* Reads the configuration files of git and Mercurial as they do. */
#pragma once

#include <glib.h>

typedef struct
{
  char *key; /* section.name or section.subsection.name; git's are spelled as by `git config -l` */
  char *value; /* %NULL for a key with no "=" */
} DfsSetting;

/**
 * DfsSettingsParser:
 * @out_line: after a failure, the line that is not understood
 *
 * A NUL byte is not understood either, since it would end a key early.
 *
 * Returns: (transfer full) (nullable) (element-type DfsSetting)
 */
typedef GArray *(*DfsSettingsParser) (const char *text, gsize size, guint *out_line);

GArray *dfs_settings_parse_git (const char *text, gsize size, guint *out_line);
/* Mercurial's %include and %unset are not understood. */
GArray *dfs_settings_parse_hg (const char *text, gsize size, guint *out_line);
