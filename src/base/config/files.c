#include "base/config/files.h"

#include "base/error.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_TIMEOUT DFS_SECONDS (30)
#define FIRST_LOCK_PAUSE DFS_MILLISECONDS (2)
#define MAX_LOCK_PAUSE DFS_MILLISECONDS (16)

void
dfs_fd_clear (DfsFd *fd)
{
  if (*fd >= 0)
    close (*fd);
  *fd = -1;
}

gboolean
dfs_make_folder (const char *path, GError **error)
{
  return g_mkdir_with_parents (path, 0700) == 0
         || dfs_fail_errno (error, errno, "Cannot make %s", path);
}

gboolean
dfs_write_all (int fd, const void *bytes, gsize size)
{
  const char *data = bytes;
  while (size > 0)
    {
      gssize written = TEMP_FAILURE_RETRY (write (fd, data, size));
      if (written < 0)
        return FALSE;
      data += written;
      size -= written;
    }
  return TRUE;
}

/* g_file_set_contents_full() would let an old file's wider mode stand. */
gboolean
dfs_replace_file (const char *path, const void *data, gsize size, guint mode, GError **error)
{
  g_autofree char *staged = g_strconcat (path, "~XXXXXX", NULL);
  g_auto (DfsFd) fd = g_mkstemp_full (staged, O_WRONLY | O_CLOEXEC, 0600);
  if (fd < 0)
    return dfs_fail_errno (error, errno, "Cannot write %s", path);
  struct stat old;
  gboolean owned = stat (path, &old) != 0 || fchown (fd, old.st_uid, old.st_gid) == 0;
  if ((owned || errno == EPERM) && fchmod (fd, mode) == 0 && dfs_write_all (fd, data, size)
      && fsync (fd) == 0 && rename (staged, path) == 0)
    return TRUE;
  dfs_fail_errno (error, errno, "Cannot write %s", path);
  unlink (staged);
  return FALSE;
}

gboolean
dfs_lock_wait (int fd, const char *name, int kind, gint64 deadline, GCancellable *cancellable,
               GError **error)
{
  for (gint64 pause = FIRST_LOCK_PAUSE; flock (fd, kind | LOCK_NB) != 0;
       pause = MIN (2 * pause, MAX_LOCK_PAUSE))
    {
      if (errno != EWOULDBLOCK || dfs_monotonic_time () > deadline)
        return dfs_fail_errno (error, errno, "Cannot lock %s", name);
      if (!dfs_sleep (pause, cancellable, error))
        return FALSE;
    }
  return TRUE;
}

DfsFd
dfs_lock_folder (const char *path, GCancellable *cancellable, GError **error)
{
  gint64 deadline = dfs_monotonic_time () + LOCK_TIMEOUT;
  g_auto (DfsFd) fd = open (path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0)
    dfs_fail_errno (error, errno, "Cannot lock %s", path);
  return fd >= 0 && dfs_lock_wait (fd, path, LOCK_EX, deadline, cancellable, error)
             ? g_steal_fd (&fd)
             : -1;
}
