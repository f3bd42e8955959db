#include "fs/fs.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include "base/wait.h"
#include "fs/events/event-replay.h"
#include "fs/events/watchers.h"
#include "fs/handle.h"
#include "fs/inodes.h"
#include "fs/layout.h"
#include "fs/ops.h"
#include "fs/parallel.h"
#include "fs/removal.h"
#include "fs/statx.h"
#include "fs/workers.h"

DfsFs *
dfs_fs_new (struct fuse_args *fuse_args, const char *mountpoint, const char *state_dir,
            GError **error)
{
  g_autoptr (DfsFs) self = g_new (DfsFs, 1);
  *self = (DfsFs){ .tasks = dfs_task_group_new (),
                   .mountpoint = g_strdup (mountpoint),
                   .state_dir = g_strdup (state_dir),
                   .uid = getuid (),
                   .gid = getgid (),
                   .started = dfs_real_time () / G_USEC_PER_SEC,
                   .parked = g_hash_table_new (NULL, NULL) };
  g_mutex_init (&self->lock);
  g_cond_init (&self->notice_ended);
  self->watchers = dfs_watchers_new (self);
  self->event_replay = dfs_event_replay_new (self);
  self->removals = dfs_removals_new ();
  self->workers = dfs_workers_new ();

  self->session = fuse_session_new (fuse_args, &dfs_fuse_ops, sizeof dfs_fuse_ops, self);
  if (self->session != NULL)
    return g_steal_pointer (&self);
  dfs_fail (error, DFS_ERROR_CONFIG, "See 'differentlyfs --help'", "An option is not valid");
  return NULL;
}

void
dfs_fs_free (DfsFs *self)
{
  g_clear_pointer (&self->session, fuse_session_destroy);
  dfs_task_group_free (self->tasks);
  dfs_watchers_free (self->watchers);
  dfs_event_replay_free (self->event_replay);
  dfs_removals_free (self->removals);
  dfs_workers_free (self->workers);
  g_hash_table_unref (self->parked);
  g_free (self->mountpoint);
  g_free (self->state_dir);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->notice_ended);
  g_free (self);
}

/* Any prefix is accepted, since a shell's $PWD may reach the mount through a symlink. */
const char *
dfs_fs_find_own_path (const char *target, const char *pool, const char *sandbox)
{
  g_autofree char *folder = g_strjoin ("/", "/pools", pool, sandbox, "files", NULL);
  const char *found = g_path_is_absolute (target) ? strstr (target, folder) : NULL;
  const char *rest = found != NULL ? found + strlen (folder) : NULL;
  return rest != NULL && (*rest == '/' || *rest == '\0') ? rest : NULL;
}

/* Asks no FUSE daemon, since this one may not be serving. Returns 0 if @path is unreachable. */
static dev_t
device_at (const char *path)
{
  struct statx attr;
  if (statx (AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &attr) != 0)
    return 0;
  return makedev (attr.stx_dev_major, attr.stx_dev_minor);
}

gboolean
dfs_fs_mount (DfsFs *self, DfsPools *pools, GError **error)
{
  if (fuse_session_mount (self->session, self->mountpoint) != 0)
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "Check that fuse3 is installed, that you can open /dev/fuse, and that the "
                     "directory is yours. From Ubuntu 25.04, AppArmor lets a user mount only below "
                     "their home, /mnt, /media, /tmp and /run/user",
                     "Cannot mount on %s", self->mountpoint);
  self->device = device_at (self->mountpoint);
  dfs_ask_for_parallel_lookups (self);
  dfs_decline_statx (self);
  self->pools = pools;
  dfs_inodes_init (self, dfs_layout_root ());
  DFS_LOCK (&self->lock);
  self->notifying = TRUE;
  return TRUE;
}

gboolean
dfs_fs_serve (DfsFs *self, GError **error)
{
  return dfs_workers_run (self->workers, self->session, error);
}

void
dfs_fs_stop (DfsFs *self)
{
  dfs_pools_detach_jobs (self->pools);
  dfs_task_group_finish (self->tasks, 0);
  dfs_watchers_forget (self->watchers);

  /* A notification waits for the file's reads and writes, so it must end while we serve those. */
  g_mutex_lock (&self->lock);
  self->notifying = FALSE;
  while (self->notices > 0)
    g_cond_wait (&self->notice_ended, &self->lock);
  g_mutex_unlock (&self->lock);
  dfs_workers_stop (self->workers);
}

/* libfuse unmounts whatever is at the path, unless its descriptor polls as broken. So this ends the
 * connection by putting a broken pipe in its place. */
static void
hang_up (DfsFs *self)
{
  int ends[2];
  if (pipe2 (ends, O_CLOEXEC) != 0)
    return;
  dup3 (ends[1], fuse_session_fd (self->session), O_CLOEXEC);
  close (ends[0]);
  close (ends[1]);
}

void
dfs_fs_unmount (DfsFs *self)
{
  /* It may be unmounted here, and live on in another mount namespace. */
  if (device_at (self->mountpoint) != self->device)
    hang_up (self);
  fuse_session_unmount (self->session);
  dfs_handle_release_all (self);
  dfs_inodes_clear (self);
}
