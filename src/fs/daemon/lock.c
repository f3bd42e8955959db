#include "fs/daemon/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/wait.h"
#include "fs/fs.h"

#define POLL_INTERVAL DFS_MILLISECONDS (20)
#define QUIET_WAIT DFS_SECONDS (1)
#define OTHER_STATE_DIR "Use that mount, unmount it, or give this one its own -o state_dir=DIR"

enum
{
  LOCK_VERSION = 1,
  MAX_RECORD_BYTES = 4 * PATH_MAX,
  /* What a daemon may need beyond its retry_timeout, to start or to close its pools. */
  GRACE_SECONDS = 30,
};

static gboolean
is_mounted (const char *mountpoint)
{
  FILE *table = setmntent ("/proc/self/mounts", "re");
  if (table == NULL)
    return FALSE;
  gboolean found = FALSE;
  struct mntent mount;
  char strings[MAX_RECORD_BYTES];
  while (!found && getmntent_r (table, &mount, strings, sizeof strings) != NULL)
    found = g_str_equal (mount.mnt_type, "fuse." DFS_FS_TYPE)
            && g_strcmp0 (mount.mnt_dir, mountpoint) == 0;
  endmntent (table);
  return found;
}

/* Returns %NULL while the holder has not written it yet. */
static json_object *
read_holder (int fd)
{
  char text[MAX_RECORD_BYTES];
  ssize_t length = pread (fd, text, sizeof text, 0);
  return length > 0 ? dfs_json_parse (text, (gsize) length) : NULL;
}

/* Only for the next mount's message, so a full disk does not stop this one. */
static void
write_holder (int fd, const DfsOptions *options)
{
  g_autoptr (json_object) holder = json_object_new_object ();
  dfs_json_set_int (holder, "version", LOCK_VERSION);
  dfs_json_set_int (holder, "pid", getpid ());
  dfs_json_set_string (holder, "mountpoint", options->mountpoint);
  dfs_json_set_int (holder, "drain_seconds", options->retry_timeout / G_USEC_PER_SEC);
  const char *text = dfs_json_text (holder);
  if (ftruncate (fd, 0) != 0 || pwrite (fd, text, strlen (text), 0) < 0)
    g_warning ("Cannot write mount.lock: %s", g_strerror (errno));
}

static gboolean
wait_for_lock (int fd, const char *state_dir, GError **error)
{
  gint64 start = dfs_monotonic_time ();
  gboolean told = FALSE;
  while (flock (fd, LOCK_EX | LOCK_NB) != 0)
    {
      if (errno != EWOULDBLOCK)
        return dfs_fail_errno (error, errno, "Cannot lock %s", state_dir);
      g_autoptr (json_object) holder = read_holder (fd);
      const char *mountpoint = dfs_json_get_string (holder, "mountpoint");
      int pid = (int) dfs_json_get_int (holder, "pid", 0);
      if (is_mounted (mountpoint))
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, OTHER_STATE_DIR,
                         "%s is in use by the mount on %s (process %d)", state_dir, mountpoint,
                         pid);

      gint64 waited = dfs_monotonic_time () - start;
      if (waited / G_USEC_PER_SEC - GRACE_SECONDS > dfs_json_get_int (holder, "drain_seconds", 0))
        return dfs_fail (error, DFS_ERROR_INVALID_STATE,
                         "Close what still uses its old mount, or send it SIGTERM",
                         "Process %d still holds %s", pid, state_dir);
      if (!told && waited > QUIET_WAIT)
        {
          g_message ("Waiting for process %d to send the last mount's changes", pid);
          told = TRUE;
        }
      g_usleep (POLL_INTERVAL);
    }
  return TRUE;
}

gboolean
dfs_lock_state_dir (const DfsOptions *options, GError **error)
{
  g_autofree char *path = g_build_filename (options->state_dir, "mount.lock", NULL);
  int fd = -1;
  if (g_mkdir_with_parents (options->state_dir, 0700) == 0)
    fd = open (path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0)
    return dfs_fail (error, DFS_ERROR_CONFIG, "Name a directory of yours with -o state_dir=DIR",
                     "Cannot keep state in %s: %s", options->state_dir, g_strerror (errno));
  if (!wait_for_lock (fd, options->state_dir, error))
    {
      close (fd);
      return FALSE;
    }
  write_holder (fd, options);
  return TRUE;
}
