#include "ctl/mount-socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"

#define SOCKET_NAME "mount.sock"

enum
{
  MAX_MESSAGE_BYTES = 64 << 10,
};

/* An address holds only 108 bytes, so it names the state directory by a descriptor. */
static DfsFd
open_socket (const char *state_dir, gboolean listens, GError **error)
{
  g_auto (DfsFd) folder = open (state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
  DfsFd fd = folder >= 0 ? socket (AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
  struct sockaddr_un address = { .sun_family = AF_UNIX };
  g_snprintf (address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder);
  const struct sockaddr *name = (const struct sockaddr *) &address;
  if (fd >= 0
      && (listens ? fchmod (fd, 0600) == 0 && bind (fd, name, sizeof address) == 0
                        && listen (fd, SOMAXCONN) == 0
                  : connect (fd, name, sizeof address) == 0))
    return fd;

  if (!listens && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ECONNREFUSED))
    dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "No mount uses %s", state_dir);
  else
    dfs_fail_errno (error, errno, "Cannot open %s/" SOCKET_NAME, state_dir);
  dfs_fd_clear (&fd);
  return -1;
}

DfsFd
dfs_mount_socket_listen (const char *state_dir, GError **error)
{
  dfs_mount_socket_remove (state_dir);
  return open_socket (state_dir, TRUE, error);
}

DfsFd
dfs_mount_socket_connect (const char *state_dir, GError **error)
{
  return open_socket (state_dir, FALSE, error);
}

void
dfs_mount_socket_remove (const char *state_dir)
{
  g_autofree char *path = g_build_filename (state_dir, SOCKET_NAME, NULL);
  unlink (path);
}

static gboolean
wait_readable (int fd, int milliseconds, GCancellable *cancellable, GError **error)
{
  GPollFD fds[2] = { { .fd = fd, .events = G_IO_IN } };
  gboolean can_cancel = g_cancellable_make_pollfd (cancellable, &fds[1]);
  TEMP_FAILURE_RETRY (g_poll (fds, can_cancel ? 2 : 1, milliseconds));
  if (can_cancel)
    g_cancellable_release_fd (cancellable);
  return !g_cancellable_set_error_if_cancelled (cancellable, error)
         && (fds[0].revents != 0
             || dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "No message came on " SOCKET_NAME));
}

DfsFd
dfs_mount_socket_accept (int listener, GCancellable *cancellable, GError **error)
{
  if (!wait_readable (listener, -1, cancellable, error))
    return -1;
  DfsFd fd = accept4 (listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0)
    dfs_fail_errno (error, errno, "Cannot accept a connection on " SOCKET_NAME);
  return fd;
}

gboolean
dfs_mount_socket_send (int fd, json_object *message, GError **error)
{
  const char *text = dfs_json_text (message);
  return send (fd, text, strlen (text), MSG_NOSIGNAL) >= 0
         || dfs_fail_errno (error, errno, "Cannot write to " SOCKET_NAME);
}

json_object *
dfs_mount_socket_receive (int fd, gint64 timeout, GCancellable *cancellable, GError **error)
{
  if (!wait_readable (fd, (int) (timeout / 1000), cancellable, error))
    return NULL;
  g_autofree char *text = g_malloc (MAX_MESSAGE_BYTES);
  gssize size = recv (fd, text, MAX_MESSAGE_BYTES, 0);
  json_object *message = size > 0 ? dfs_json_parse (text, size) : NULL;
  if (message == NULL)
    dfs_fail_errno (error, size > 0 ? EBADMSG : ECONNRESET, "Cannot read from " SOCKET_NAME);
  return message;
}
