#include "base/loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/error.h"

enum
{
  /* The kernel's table is not read at one moment, so a line can be missed. */
  MAX_LOOKS = 3,
  FIELD_UID = 4,
  FIELD_INODE = 6,
  KEEPALIVE_SECONDS = 15,
};

DfsListeningSocket *
dfs_loopback_listen (guint port, GError **error)
{
  g_autoptr (GSocket) self = g_socket_new (G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, error);
  if (self == NULL)
    return NULL;
  struct sockaddr_in address = { AF_INET, htons (port), { htonl (INADDR_LOOPBACK) }, { 0 } };
  int fd = g_socket_get_fd (self);
  g_socket_set_option (self, SOL_SOCKET, SO_REUSEADDR, 1, NULL);
  if (bind (fd, (struct sockaddr *) &address, sizeof address) == 0 && listen (fd, SOMAXCONN) == 0)
    return g_steal_pointer (&self);
  int number = errno;
  g_set_error (error, DFS_ERRNO, number,
               "Cannot listen on 127.0.0.1:%u: %s; give another LOCAL port, or 0 for a free one",
               port, g_strerror (number));
  return NULL;
}

void
dfs_loopback_stop_listening (DfsListeningSocket *self)
{
  /* Closing is not enough: a child that another thread is starting holds a copy for a moment. */
  shutdown (g_socket_get_fd (self), SHUT_RDWR);
  g_object_unref (self);
}

void
dfs_loopback_tune (GSocket *connection)
{
  g_socket_set_option (connection, IPPROTO_TCP, TCP_NODELAY, 1, NULL);
  g_socket_set_option (connection, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS, NULL);
  g_socket_set_keepalive (connection, TRUE);
}

GSocket *
dfs_loopback_connect (guint port, GCancellable *cancellable, GError **error)
{
  g_autoptr (GSocket) self = g_socket_new (G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, error);
  if (self == NULL)
    return NULL;
  g_autoptr (GSocketAddress) address = g_inet_socket_address_new_from_string ("127.0.0.1", port);
  g_autoptr (GError) failure = NULL;
  dfs_loopback_tune (self);
  if (g_socket_connect (self, address, cancellable, &failure))
    return g_steal_pointer (&self);
  if (!g_cancellable_set_error_if_cancelled (cancellable, error))
    dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Start the server, on 127.0.0.1 or all addresses",
              "Nothing on this machine takes a connection to port %u: %s", port, failure->message);
  return NULL;
}

guint
dfs_loopback_get_port (GSocket *socket)
{
  struct sockaddr_in address = { 0 };
  getsockname (g_socket_get_fd (socket), (struct sockaddr *) &address,
               &(socklen_t){ sizeof address });
  return ntohs (address.sin_port);
}

/* A socket that no process holds has no inode, and shows as root's. */
static gboolean
table_shows_ours (const char *path, const char *addresses)
{
  g_autofree char *table = NULL;
  if (!g_file_get_contents (path, &table, NULL, NULL))
    return FALSE;
  for (const char *at = table; (at = strstr (at, addresses)) != NULL; at++)
    {
      g_autofree char *line = g_strndup (at, strcspn (at, "\n"));
      g_auto (GStrv) fields = g_regex_split_simple (" +", line + strlen (addresses), 0, 0);
      if (g_strv_length (fields) > FIELD_INODE
          && g_ascii_strtoull (fields[FIELD_INODE], NULL, 10) != 0
          && g_ascii_strtoull (fields[FIELD_UID], NULL, 10) == geteuid ())
        return TRUE;
    }
  return FALSE;
}

gboolean
dfs_loopback_peer_is_ours (GSocket *connection)
{
  struct sockaddr_in peer = { 0 };
  if (getpeername (g_socket_get_fd (connection), (struct sockaddr *) &peer,
                   &(socklen_t){ sizeof peer })
      != 0)
    return FALSE;
  g_autofree char *theirs =
      g_strdup_printf ("%08X:%04X ", peer.sin_addr.s_addr, ntohs (peer.sin_port));
  g_autofree char *ours =
      g_strdup_printf ("%08X:%04X ", htonl (INADDR_LOOPBACK), dfs_loopback_get_port (connection));
  g_autofree char *plain = g_strconcat (" ", theirs, ours, NULL);
  /* Java, for one, reaches IPv4 through an IPv6 socket. */
  g_autofree char *mapped = g_strdup_printf (" %016d%08X%s%016d%08X%s", 0, htonl (0xffff), theirs,
                                             0, htonl (0xffff), ours);
  for (guint look = 0; look < MAX_LOOKS; look++)
    if (table_shows_ours ("/proc/self/net/tcp", plain)
        || table_shows_ours ("/proc/self/net/tcp6", mapped))
      return TRUE;
  return FALSE;
}

void
dfs_loopback_reset (GSocket *connection)
{
  setsockopt (g_socket_get_fd (connection), SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
              sizeof (struct linger));
  g_socket_close (connection, NULL);
}
