#include "fs/daemon/process.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse_log.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <syslog.h>

#include "base/error.h"
#include "base/footprint.h"

static gboolean log_debug;
static gint log_to_syslog; /* atomic */
static int parent_fd = -1;

static int
syslog_priority (GLogLevelFlags level)
{
  if ((level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL)) != 0)
    return LOG_ERR;
  return (level & G_LOG_LEVEL_WARNING) != 0 ? LOG_WARNING : LOG_NOTICE;
}

static void
on_log (const char *domain, GLogLevelFlags level, const char *message, gpointer data G_GNUC_UNUSED)
{
  if ((level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO)) != 0
      && !(log_debug && g_strcmp0 (domain, G_LOG_DOMAIN) == 0))
    return;
  if (g_atomic_int_get (&log_to_syslog))
    syslog (syslog_priority (level), "%s", message);
  else
    (void) fprintf (stderr, "differentlyfs: %s\n", message);
}

G_GNUC_PRINTF (2, 0)
static void
on_fuse_log (enum fuse_log_level level G_GNUC_UNUSED, const char *format, va_list args)
{
  g_autofree char *message = g_strdup_vprintf (format, args);
  g_message ("%s", g_strchomp (message));
}

void
dfs_process_start_log (gboolean debug)
{
  log_debug = debug;
  openlog ("differentlyfs", LOG_PID, LOG_DAEMON);
  g_log_set_default_handler (on_log, NULL);
  fuse_set_log_func (on_fuse_log);
}

/* No command of a local sandbox may inherit the caller's descriptors, and none of ours may take
 * the place of a standard one that is closed. */
static void
tidy_descriptors (void)
{
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    if (fcntl (fd, F_GETFD) < 0)
      open ("/dev/null", O_RDWR); // NOLINT(android-cloexec-open)

  g_autoptr (GDir) open_fds = g_dir_open ("/proc/self/fd", 0, NULL);
  for (const char *name; open_fds != NULL && (name = g_dir_read_name (open_fds)) != NULL;)
    {
      int fd = (int) g_ascii_strtoll (name, NULL, 10);
      if (fd > STDERR_FILENO)
        fcntl (fd, F_SETFD, FD_CLOEXEC);
    }

  dfs_raise_file_limit ();
}

G_GNUC_NORETURN static void
wait_for_child (pid_t child, int fd)
{
  char ready;
  if (TEMP_FAILURE_RETRY (read (fd, &ready, 1)) == 1)
    _exit (EXIT_SUCCESS);
  int status = 0;
  waitpid (child, &status, 0);
  if (WIFSIGNALED (status))
    g_message ("The daemon died while starting: %s", g_strsignal (WTERMSIG (status)));
  _exit (WIFEXITED (status) && WEXITSTATUS (status) != 0 ? WEXITSTATUS (status) : EXIT_FAILURE);
}

gboolean
dfs_process_start (gboolean foreground, GError **error)
{
  tidy_descriptors ();
  (void) signal (SIGPIPE, SIG_IGN);
  (void) signal (SIGXFSZ, SIG_IGN); /* so that a write past ulimit -f only fails */
  /* If SIGCHLD stayed ignored, as a caller may leave it, we could not get a child's exit status. */
  (void) signal (SIGCHLD, SIG_DFL);
  if (foreground)
    return TRUE;

  int ends[2];
  pid_t child = pipe2 (ends, O_CLOEXEC) == 0 ? fork () : -1;
  if (child < 0)
    return dfs_fail_errno (error, errno, "Cannot start the daemon");
  close (ends[child > 0 ? 1 : 0]);
  if (child > 0)
    wait_for_child (child, ends[0]);
  parent_fd = ends[1];
  return TRUE;
}

static void
leave_caller (void)
{
  /* Only now, so that Ctrl-C ends a start that hangs. */
  setsid ();
  g_atomic_int_set (&log_to_syslog, TRUE);
  int null = open ("/dev/null", O_RDWR | O_CLOEXEC);
  if (null >= 0)
    {
      for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2 (null, fd);
      close (null);
    }
  if (write (parent_fd, "", 1) != 1)
    g_message ("The command that mounted has gone");
  close (parent_fd);
}

void
dfs_process_ready (void)
{
  if (chdir ("/") != 0)
    g_warning ("Cannot leave the working directory: %s", g_strerror (errno));
  if (parent_fd >= 0)
    leave_caller ();
  dfs_process_notify ("READY=1");
}

void
dfs_process_notify (const char *state)
{
  const char *path = g_getenv ("NOTIFY_SOCKET");
  struct sockaddr_un address = { .sun_family = AF_UNIX };
  if (path == NULL
      || g_strlcpy (address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
    return;
  if (*path == '@')
    address.sun_path[0] = '\0';
  int fd = socket (AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0)
    return;
  socklen_t length = (socklen_t) (offsetof (struct sockaddr_un, sun_path) + strlen (path));
  if (sendto (fd, state, strlen (state), 0, (struct sockaddr *) &address, length) < 0)
    g_debug ("Cannot notify systemd: %s", g_strerror (errno));
  close (fd);
}
