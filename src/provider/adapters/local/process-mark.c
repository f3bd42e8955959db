#include "provider/adapters/local/process-mark.h"

#include "base/config/files.h"
#include "base/error.h"
#include "base/wait.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define SIGNAL_TIMEOUT DFS_SECONDS (3)
#define MARK_BIT (G_GUINT64_CONSTANT (1) << 60)

DfsProcessMark
dfs_process_mark_of (const char *folder)
{
  struct stat status = { 0 };
  (void) stat (folder, &status);
  g_autofree char *id = g_path_get_basename (folder);
  g_autofree char *text = g_strdup_printf ("%s/%" G_GUINT64_FORMAT, id, (guint64) status.st_ino);
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, text, -1);
  hash[15] = '\0';
  return g_ascii_strtoull (hash, NULL, 16) | MARK_BIT;
}

gboolean
dfs_process_mark_apply (DfsProcessMark mark, GPid pid, GError **error)
{
  struct rlimit limit = { mark, RLIM_INFINITY };
  return prlimit (pid, RLIMIT_LOCKS, &limit, NULL) == 0
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                      "Run with no hard limit on file locks (ulimit -Hx unlimited)",
                      "Cannot mark the sandbox's process: %s", g_strerror (errno));
}

static gboolean
has_mark (DfsProcessMark mark, GPid pid)
{
  struct rlimit limit;
  return pid > 0 && pid != getpid () && prlimit (pid, RLIMIT_LOCKS, NULL, &limit) == 0
         && limit.rlim_cur == mark;
}

/* Returns whether @pid has the mark and has not ended. */
static gboolean
signal_if_marked (DfsProcessMark mark, GPid pid, int number)
{
  if (!has_mark (mark, pid))
    return FALSE;
  /* The descriptor pins the process, so a reused id cannot take the signal. */
  g_auto (DfsFd) fd = (int) syscall (SYS_pidfd_open, pid, 0);
  if (fd < 0 || !has_mark (mark, pid))
    return FALSE;
  GPollFD ended = { fd, G_IO_IN, 0 };
  return g_poll (&ended, 1, 0) != 1 && syscall (SYS_pidfd_send_signal, fd, number, NULL, 0) == 0;
}

/* Returns whether a marked process was found that is not in @seen. */
static gboolean
signal_all (DfsProcessMark mark, int number, GHashTable *seen)
{
  gboolean found = FALSE;
  g_autoptr (GDir) processes = g_dir_open ("/proc", 0, NULL);
  for (const char *name; processes != NULL && (name = g_dir_read_name (processes)) != NULL;)
    {
      GPid pid = (GPid) g_ascii_strtoll (name, NULL, 10);
      if (signal_if_marked (mark, pid, number) && g_hash_table_add (seen, GINT_TO_POINTER (pid)))
        found = TRUE;
    }
  return found;
}

void
dfs_process_mark_signal (DfsProcessMark mark, int number)
{
  gint64 deadline = dfs_monotonic_time () + SIGNAL_TIMEOUT;
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  while (signal_all (mark, number, seen) && number != SIGCONT && dfs_monotonic_time () < deadline)
    {
      if (number == SIGKILL)
        g_hash_table_remove_all (seen);
      dfs_sleep (DFS_MILLISECONDS (2), NULL, NULL);
    }
}
