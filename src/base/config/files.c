#include "base/config/files.h"

#include "base/error.h"
#include "base/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_PATIENCE DFS_SECONDS (30)
#define LOCK_INTERVAL DFS_MILLISECONDS (2)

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

DfsFd
dfs_lock_folder (const char *path, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) fd = open (path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  gint64 deadline = g_get_monotonic_time () + LOCK_PATIENCE;
  while (fd < 0 || flock (fd, LOCK_EX | LOCK_NB) != 0)
    {
      if (errno != EWOULDBLOCK || g_get_monotonic_time () > deadline)
        {
          dfs_fail_errno (error, errno, "Cannot lock %s", path);
          return -1;
        }
      if (!dfs_sleep (LOCK_INTERVAL, cancellable, error))
        return -1;
    }
  return g_steal_fd (&fd);
}
