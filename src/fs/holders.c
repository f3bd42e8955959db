#include "fs/holders.h"

#include <fcntl.h>

#include "fs/proc.h"

enum
{
  MAX_GENERATIONS = 16,
};

/* A stat of the descriptor would be a call to this very daemon. */
static gboolean
writes_to (pid_t process, guint64 ino)
{
  g_autofree char *folder = g_strdup_printf ("/proc/%d/fdinfo", (int) process);
  g_autoptr (GDir) listing = g_dir_open (folder, 0, NULL);
  for (const char *name; listing != NULL && (name = g_dir_read_name (listing)) != NULL;)
    {
      g_autofree char *info = dfs_proc_read_fdinfo (process, name);
      if (dfs_proc_number (info, "\nino:", 10) == ino
          && (dfs_proc_number (info, "\nflags:", 8) & O_ACCMODE) != O_RDONLY)
        return TRUE;
    }
  return FALSE;
}

static pid_t
parent_of (pid_t process)
{
  g_autofree char *status = dfs_proc_read (process, "status");
  return (pid_t) dfs_proc_number (status, "\nPPid:", 10);
}

gboolean
dfs_holders_remain (pid_t opener, pid_t closer, guint64 ino)
{
  if (writes_to (opener, ino))
    return TRUE;
  g_autofree char *same_process = g_strdup_printf ("/proc/%d/task/%d", (int) closer, (int) opener);
  if (opener == closer || g_file_test (same_process, G_FILE_TEST_EXISTS))
    return FALSE;
  pid_t process = closer;
  for (guint i = 0; i < MAX_GENERATIONS && (process = parent_of (process)) > 1; i++)
    if (writes_to (process, ino))
      return TRUE;
  return FALSE;
}
