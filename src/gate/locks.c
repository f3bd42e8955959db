#include "gate/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>

#define UNUSED_LIFETIME DFS_SECONDS (3600)

static const char *const folders[] = {
  [DFS_LOCK_USE] = "use",         [DFS_LOCK_JOBS] = "jobs",     [DFS_LOCK_OPERATION] = "operation",
  [DFS_LOCK_RESTORE] = "restore", [DFS_LOCK_RECORD] = "record", [DFS_LOCK_PAUSE] = "pause",
  [DFS_LOCK_TUNNEL] = "tunnel",   [DFS_LOCK_RELAY] = "relay",   [DFS_LOCK_SETUP] = "setup",
};

/* Without @name, it returns the folder. */
static char *
path_of (DfsProvider *provider, DfsLockKind kind, const char *name)
{
  return g_build_filename (provider->state_dir, "locks", "v2", provider->adapter->name,
                           provider->config->installation, provider->config->name, folders[kind],
                           name, NULL);
}

static gint64
mtime_of (const struct stat *status)
{
  return DFS_SECONDS (status->st_mtim.tv_sec) + status->st_mtim.tv_nsec / 1000;
}

static DfsFd
open_existing (DfsProvider *provider, DfsLockKind kind, const char *name)
{
  g_autofree char *path = path_of (provider, kind, name);
  return open (path, O_RDWR | O_CLOEXEC);
}

static DfsFd
open_or_create (DfsProvider *provider, DfsLockKind kind, const char *name)
{
  DfsFd fd = open_existing (provider, kind, name);
  if (fd >= 0)
    return fd;
  g_autofree char *folder = path_of (provider, kind, NULL);
  g_autofree char *path = path_of (provider, kind, name);
  fd = dfs_make_folder (folder, NULL) ? open (path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
  dfs_use_set_time (fd, dfs_real_time ());
  return fd;
}

static gboolean
was_removed (int fd)
{
  struct stat status;
  return fstat (fd, &status) == 0 && status.st_nlink == 0;
}

gboolean
dfs_file_lock_take (DfsFileLock *out_lock, DfsProvider *provider, const char *name,
                    DfsLockKind kind, int mode, gint64 timeout, GCancellable *cancellable,
                    GError **error)
{
  gint64 deadline = timeout > 0 ? dfs_monotonic_time () + timeout : 0;
  g_autoptr (GError) failure = NULL;
  while (failure == NULL)
    {
      g_auto (DfsFd) fd = open_or_create (provider, kind, name);
      /* A lock on a file that was removed while we waited would exclude nobody. */
      if (dfs_lock_wait (fd, name, mode, deadline, cancellable, &failure) && !was_removed (fd))
        {
          *out_lock = g_steal_fd (&fd);
          return TRUE;
        }
    }
  if (g_error_matches (failure, DFS_ERRNO, EWOULDBLOCK))
    return dfs_fail (error, DFS_ERROR_INVALID_STATE, "Try again when that has ended",
                     "Sandbox %s is busy with another operation", name);
  return failure->domain == DFS_ERRNO || dfs_propagate (error, &failure);
}

gboolean
dfs_file_lock_is_held (DfsProvider *provider, const char *name, DfsLockKind kind)
{
  g_auto (DfsFd) fd = open_existing (provider, kind, name);
  return fd >= 0 && flock (fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static void
remove_unless_held (DfsProvider *provider, DfsLockKind kind, const char *name)
{
  g_autofree char *path = path_of (provider, kind, name);
  g_auto (DfsFd) fd = open_existing (provider, kind, name);
  if (fd >= 0 && flock (fd, LOCK_EX | LOCK_NB) == 0 && !was_removed (fd))
    (void) g_unlink (path);
}

void
dfs_file_locks_remove (DfsProvider *provider, const char *name)
{
  for (DfsLockKind kind = 0; kind < G_N_ELEMENTS (folders); kind++)
    remove_unless_held (provider, kind, name);
}

void
dfs_file_locks_tidy (DfsProvider *provider, GHashTable *kept_names)
{
  for (DfsLockKind kind = 0; kind < G_N_ELEMENTS (folders); kind++)
    {
      g_autofree char *folder = path_of (provider, kind, NULL);
      g_autoptr (GDir) dir = g_dir_open (folder, 0, NULL);
      for (const char *name; dir != NULL && (name = g_dir_read_name (dir)) != NULL;)
        {
          g_autofree char *path = g_build_filename (folder, name, NULL);
          struct stat status;
          if (!g_hash_table_contains (kept_names, name) && stat (path, &status) == 0
              && mtime_of (&status) < dfs_real_time () - UNUSED_LIFETIME)
            remove_unless_held (provider, kind, name);
        }
    }
}

void
dfs_use_set_time (DfsUse use, gint64 time)
{
  struct timespec at = { time / G_USEC_PER_SEC, time % G_USEC_PER_SEC * 1000 };
  if (use >= 0)
    futimens (use, (struct timespec[]){ at, at });
}

gint64
dfs_use_get_time (DfsUse use)
{
  struct stat status;
  return use >= 0 && fstat (use, &status) == 0 ? mtime_of (&status) : dfs_real_time ();
}

void
dfs_use_end (DfsUse *use)
{
  dfs_use_set_time (*use, dfs_real_time ());
  dfs_fd_clear (use);
}

gint64
dfs_last_use (DfsProvider *provider, const char *name)
{
  g_auto (DfsFd) fd = open_existing (provider, DFS_LOCK_USE, name);
  if (fd < 0)
    return 0;
  return flock (fd, LOCK_EX | LOCK_NB) == 0 ? dfs_use_get_time (fd) : dfs_real_time ();
}

gint64
dfs_first_use_stamp (DfsProvider *provider)
{
  g_autofree char *folder = path_of (provider, DFS_LOCK_USE, NULL);
  struct stat status;
  return stat (folder, &status) == 0 ? mtime_of (&status) : 0;
}
