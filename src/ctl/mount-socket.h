/* mount.sock in the state directory, on which the command asks the mount for a barrier or a
 * refresh. A connection carries one JSON request and one reply; doc/formats.md describes them.
 *
 * It is a socket and not a file of the tree, since a call to a stopped FUSE daemon has no timeout.
 * It does not use GSocket, which would make the command ignore SIGPIPE. */
#pragma once

#include "base/config/files.h"
#include "base/json.h"

enum
{
  DFS_MOUNT_SOCKET_VERSION = 1,
};

/* These return -1 on failure. */

/* The caller holds mount.lock, so this replaces a socket that a crashed mount left. */
DfsFd dfs_mount_socket_listen (const char *state_dir, GError **error);
DfsFd dfs_mount_socket_accept (int listener, GCancellable *cancellable, GError **error);
/* Never waits. Fails with %DFS_ERROR_NOT_FOUND if no mount is listening. */
DfsFd dfs_mount_socket_connect (const char *state_dir, GError **error);

void dfs_mount_socket_remove (const char *state_dir);

/* Never waits. */
gboolean dfs_mount_socket_send (int fd, json_object *message, GError **error);
/* @timeout: in microseconds. Returns: (transfer full): or fails with %DFS_ERROR_TIMED_OUT */
json_object *dfs_mount_socket_receive (int fd, gint64 timeout, GCancellable *cancellable,
                                       GError **error);
