#include "network/proxy/connect.h"

#include <sys/socket.h>

#include "base/wait.h"

typedef struct
{
  DfsClient *client;
  CURL *server;
  curl_socket_t socket;
  gboolean has_moved;
  gint64 moved_at;
  gboolean upload_ended;
  gboolean download_ended;
  gsize start; /* of what the sandbox has yet to take */
  gsize end;
  char download[DFS_CLIENT_BUFFER_BYTES];
} Pump;

CURL *
dfs_connect_open (DfsUpstream *upstream, char *const *rules, const DfsEndpoint *target,
                  GError **error)
{
  g_autofree char *authority = dfs_endpoint_format (target);
  g_autofree char *url = g_strconcat ("http://", authority, NULL);
  CURL *server = dfs_upstream_prepare (upstream, url, "https", rules, target);
  curl_easy_setopt (server, CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt (server, CURLOPT_FRESH_CONNECT, 1L);
  curl_easy_setopt (server, CURLOPT_HTTPPROXYTUNNEL, 1L);
  return dfs_upstream_run (upstream, NULL, NULL, error) ? server : NULL;
}

static gboolean
upload (Pump *self)
{
  DfsClient *client = self->client;
  if (self->upload_ended)
    return TRUE;
  if (!dfs_client_fill (client, NULL))
    return FALSE;
  gsize sent = 0;
  CURLcode result = client->start < client->end
                        ? curl_easy_send (self->server, client->input + client->start,
                                          client->end - client->start, &sent)
                        : CURLE_AGAIN;
  client->start += sent;
  self->has_moved |= sent > 0;
  /* A server that takes no more may still have a last answer for us. */
  self->upload_ended = client->at_end || (result != CURLE_OK && result != CURLE_AGAIN);
  if (self->upload_ended)
    shutdown (self->socket, SHUT_WR);
  return TRUE;
}

static gboolean
download (Pump *self)
{
  if (self->download_ended)
    return TRUE;
  if (self->start == self->end)
    {
      self->start = self->end = 0;
      CURLcode result =
          curl_easy_recv (self->server, self->download, sizeof self->download, &self->end);
      if (result != CURLE_OK)
        return result == CURLE_AGAIN;
      self->download_ended = self->end == 0;
      if (self->download_ended)
        return shutdown (self->client->fd, SHUT_WR) == 0;
    }
  gssize sent = dfs_client_try_write (self->client, self->download + self->start,
                                      self->end - self->start, NULL);
  self->start += MAX (sent, 0);
  self->has_moved |= sent > 0;
  return sent >= 0;
}

static gboolean
await_either (Pump *self)
{
  DfsClient *client = self->client;
  gboolean has_upload = !self->upload_ended && client->start < client->end;
  gboolean has_download = self->start < self->end;
  /* Nothing else ends this wait, even if the sandbox has gone. An idle connection may stay. */
  if (has_upload
      && dfs_monotonic_time () - self->moved_at >= DFS_SECONDS (DFS_UPSTREAM_SILENCE_SECONDS))
    return FALSE;
  short of_client =
      (short) ((has_download ? POLLOUT : 0) | (self->upload_ended || has_upload ? 0 : POLLIN));
  short of_server =
      (short) ((has_upload ? POLLOUT : 0) | (self->download_ended || has_download ? 0 : POLLIN));
  struct pollfd server = { of_server != 0 ? self->socket : -1, of_server, 0 };
  /* A sandbox that has closed may have left input behind, which the server must still get. */
  struct pollfd sandbox = { has_upload && !has_download ? -1 : client->fd, of_client, 0 };
  return dfs_client_poll (client, sandbox, server, NULL);
}

void
dfs_connect_carry (DfsClient *client, CURL *server)
{
  g_autofree Pump *self = g_new0 (Pump, 1);
  self->client = client;
  self->server = server;
  self->moved_at = dfs_monotonic_time ();
  if (curl_easy_getinfo (server, CURLINFO_ACTIVESOCKET, &self->socket) != CURLE_OK)
    return;
  do
    {
      gboolean was_idle = client->start == client->end;
      self->has_moved = FALSE;
      if (!upload (self) || !download (self) || (self->upload_ended && self->download_ended))
        return;
      if (self->has_moved || was_idle)
        self->moved_at = dfs_monotonic_time ();
    }
  while (self->has_moved ? dfs_client_check (client, NULL) : await_either (self));
}
