#include "provider/lib/process/spawn.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum
{
  SCRIPT_FD = 3,
};

DfsFd
dfs_spawn_open_output (DfsFd *out_ours)
{
  int ends[2];
  if (pipe2 (ends, O_CLOEXEC) != 0)
    return -1;
  *out_ours = ends[0];
  g_unix_set_fd_nonblocking (ends[0], TRUE, NULL);
  return ends[1];
}

static DfsFd
open_script (const char *script)
{
  g_auto (DfsFd) fd = memfd_create ("script", MFD_CLOEXEC);
  gssize size = (gssize) strlen (script);
  return fd >= 0 && pwrite (fd, script, size, 0) == size ? g_steal_fd (&fd) : -1;
}

/* Returns an errno value. */
static int
start (GPid *out_pid, const DfsSpawn *spawn, const int fds[SCRIPT_FD + 1])
{
  static const char *const plain[] = { "PATH=" DFS_SYSTEM_PATH, "LC_ALL=C", NULL };
  int count = spawn->script != NULL ? SCRIPT_FD + 1 : SCRIPT_FD;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init (&actions);
  for (int i = 0; i < count; i++)
    if (fds[i] >= 0)
      posix_spawn_file_actions_adddup2 (&actions, fds[i], i);
    else
      posix_spawn_file_actions_addopen (&actions, i, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addclosefrom_np (&actions, count);
  posix_spawn_file_actions_addchdir_np (&actions, "/");

  sigset_t signals;
  posix_spawnattr_t attributes;
  posix_spawnattr_init (&attributes);
  sigemptyset (&signals);
  posix_spawnattr_setsigmask (&attributes, &signals);
  /* sigfillset() leaves out the C library's own signals, which would then stay ignored. */
  memset (&signals, 0xff, sizeof signals);
  posix_spawnattr_setsigdefault (&attributes, &signals);
  posix_spawnattr_setflags (&attributes,
                            POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  int number = posix_spawn (out_pid, spawn->argv[0], &actions, &attributes, (char **) spawn->argv,
                            (char **) (spawn->envp ?: plain));
  posix_spawnattr_destroy (&attributes);
  posix_spawn_file_actions_destroy (&actions);
  return number;
}

DfsFd
dfs_spawn_process (const DfsSpawn *spawn, const int fds[3], GPid *out_pid)
{
  DfsFd script = spawn->script != NULL ? open_script (spawn->script) : -1;
  if (spawn->script != NULL && script < 0)
    return -1;
  int number = start (out_pid, spawn, (int[]){ fds[0], fds[1], fds[2], script });
  dfs_fd_clear (&script);
  if (number == 0)
    {
      DfsFd done = (int) syscall (SYS_pidfd_open, *out_pid, 0);
      if (done >= 0)
        return done;
      number = errno;
      kill (-*out_pid, SIGKILL);
      TEMP_FAILURE_RETRY (waitpid (*out_pid, NULL, 0));
    }
  errno = number;
  return -1;
}

void
dfs_spawn_fail (const DfsSpawn *spawn, int number, GError **error)
{
  gboolean transient = number == EAGAIN || number == EMFILE || number == ENFILE || number == ENOMEM;
  dfs_fail (error, transient ? DFS_ERROR_NOT_RUN : DFS_ERROR_SANDBOX_FAILED,
            transient ? "Run fewer commands at once, or raise the limits that ulimit shows"
                      : "Run 'differently check'",
            "Cannot run %s: %s", spawn->argv[0], g_strerror (number));
}
