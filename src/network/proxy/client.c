#include "network/proxy/client.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/wait.h"

#define RECHECK_INTERVAL DFS_MILLISECONDS (100)
#define LINGER_TIME DFS_SECONDS (2)

enum
{
  WAIT_MILLISECONDS = 1000,
  SEND_BUFFER_BYTES = 512 * 1024, /* with the default, threads take turns too often in a download */
};

DfsClient *
dfs_client_new (int fd, GCancellable *cancellable)
{
  DfsClient *self = g_new0 (DfsClient, 1);
  self->fd = fd;
  self->cancellable = cancellable;
  setsockopt (fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof (int));
  if (!g_cancellable_make_pollfd (cancellable, &self->cancelled))
    self->cancelled.fd = -1;
  return self;
}

void
dfs_client_free (DfsClient *self)
{
  if (self->cancelled.fd >= 0)
    g_cancellable_release_fd (self->cancellable);
  g_free (self);
}

static gboolean
fail_hung_up (GError **error)
{
  return dfs_fail_errno (error, ECONNRESET, "The sandbox closed the connection");
}

gboolean
dfs_client_check (DfsClient *self, GError **error)
{
  if (g_cancellable_set_error_if_cancelled (self->cancellable, error))
    return FALSE;
  if (self->recheck == NULL || dfs_monotonic_time () - self->checked < RECHECK_INTERVAL)
    return TRUE;
  if (!self->recheck (self->recheck_data, error))
    return FALSE;
  self->checked = dfs_monotonic_time ();
  return TRUE;
}

gboolean
dfs_client_check_connected (DfsClient *self, GError **error)
{
  struct pollfd state = { self->fd, 0, 0 };
  return poll (&state, 1, 0) <= 0 || fail_hung_up (error);
}

gboolean
dfs_client_poll (DfsClient *self, struct pollfd sandbox, struct pollfd server, GError **error)
{
  struct pollfd fds[] = { sandbox, server, { self->cancelled.fd, POLLIN, 0 } };
  poll (fds, G_N_ELEMENTS (fds), WAIT_MILLISECONDS);
  if ((fds[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0 && (fds[0].revents & POLLIN) == 0)
    return fail_hung_up (error);
  return dfs_client_check (self, error);
}

static gboolean
wait_for (DfsClient *self, short events, GError **error)
{
  return dfs_client_poll (self, (struct pollfd){ self->fd, events, 0 }, (struct pollfd){ .fd = -1 },
                          error);
}

gboolean
dfs_client_fill (DfsClient *self, GError **error)
{
  if (self->start < self->end || self->at_end)
    return TRUE;
  gssize size = recv (self->fd, self->input, sizeof self->input, MSG_DONTWAIT);
  if (size < 0)
    return errno == EAGAIN || errno == EINTR || fail_hung_up (error);
  self->start = 0;
  self->end = size;
  self->at_end = size == 0;
  return TRUE;
}

gboolean
dfs_client_advance (DfsClient *self, DfsRequest *request, GError **error)
{
  if (request->is_complete)
    return TRUE;
  if (!dfs_client_fill (self, error))
    return FALSE;
  if (self->at_end)
    return fail_hung_up (error);
  gssize used =
      dfs_request_feed (request, self->input + self->start, self->end - self->start, error);
  self->start += MAX (used, 0);
  return used >= 0;
}

static gboolean
await_input (DfsClient *self, gint64 deadline, GError **error)
{
  while (dfs_monotonic_time () < deadline)
    {
      if (!dfs_client_fill (self, error))
        return FALSE;
      if (self->start < self->end)
        return TRUE;
      if (self->at_end)
        return fail_hung_up (error);
      if (!wait_for (self, POLLIN, error))
        return FALSE;
    }
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Send it at once",
                   "The head of a request to the proxy took more than %d s",
                   DFS_CLIENT_HEAD_SECONDS);
}

DfsRequest *
dfs_client_read_head (DfsClient *self, GError **error)
{
  if (!await_input (self, dfs_monotonic_time () + DFS_SECONDS (DFS_CLIENT_HEAD_SECONDS), NULL))
    return NULL;
  gint64 deadline = dfs_monotonic_time () + DFS_SECONDS (DFS_CLIENT_HEAD_SECONDS);
  g_autoptr (DfsRequest) request = dfs_request_new ();
  while (!request->has_head)
    if (!await_input (self, deadline, error) || !dfs_client_advance (self, request, error))
      return NULL;
  return g_steal_pointer (&request);
}

gssize
dfs_client_try_write (DfsClient *self, const void *bytes, gsize size, GError **error)
{
  gssize sent = send (self->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0 || errno == EAGAIN || errno == EINTR)
    return MAX (sent, 0);
  fail_hung_up (error);
  return -1;
}

gboolean
dfs_client_write (DfsClient *self, const void *bytes, gsize size, GError **error)
{
  for (gsize done = 0; done < size;)
    {
      gssize sent = dfs_client_try_write (self, (const char *) bytes + done, size - done, error);
      if (sent < 0 || (sent == 0 && !wait_for (self, POLLOUT, error)))
        return FALSE;
      done += sent;
    }
  return TRUE;
}

void
dfs_client_linger (DfsClient *self)
{
  shutdown (self->fd, SHUT_WR);
  gint64 deadline = dfs_monotonic_time () + LINGER_TIME;
  do
    self->start = self->end;
  while (await_input (self, deadline, NULL));
}
