#include "cli/diff/path.h"

#include <limits.h>

gboolean
dfs_diff_path_is_safe (const char *path)
{
  g_auto (GStrv) parts = g_strsplit (path, "/", -1);
  for (char **part = parts; *part != NULL; part++)
    if (**part == '\0' || g_str_equal (*part, ".") || g_str_equal (*part, "..")
        || g_ascii_strcasecmp (*part, ".git") == 0)
      return FALSE;
  return *parts != NULL && strlen (path) < PATH_MAX;
}
