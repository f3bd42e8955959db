#include "fs/proc.h"

char *
dfs_proc_read (pid_t thread, const char *name)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/%s", (int) thread, name);
  char *text = NULL;
  return g_file_get_contents (path, &text, NULL, NULL) ? text : NULL;
}

char *
dfs_proc_read_fdinfo (pid_t thread, const char *fd)
{
  g_autofree char *name = g_build_filename ("fdinfo", fd, NULL);
  return dfs_proc_read (thread, name);
}

guint64
dfs_proc_number (const char *text, const char *label, guint base)
{
  const char *line = text != NULL ? strstr (text, label) : NULL;
  return line != NULL ? g_ascii_strtoull (line + strlen (label), NULL, base) : 0;
}
