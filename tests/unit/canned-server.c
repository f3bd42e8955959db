#include "canned-server.h"

#include "base/wait.h"

#include <stdatomic.h>

struct CannedServer
{
  GSocketListener *listener;
  GCancellable *stop;
  GThread *acceptor;
  char *host;
  GAsyncQueue *replies;  /* of GBytes */
  GAsyncQueue *requests; /* of strings */
  atomic_int request_count;
  atomic_int connection_count;
};

typedef struct
{
  CannedServer *server;
  GSocketConnection *connection;
} Client;

static char *
read_request (GDataInputStream *input)
{
  g_autoptr (GString) request = g_string_new (NULL);
  gsize length = 0;
  while (!g_str_has_suffix (request->str, "\n\n"))
    {
      g_autofree char *line = g_data_input_stream_read_line (input, NULL, NULL, NULL);
      if (line == NULL)
        return NULL;
      if (g_str_has_prefix (line, "Content-Length:"))
        length = g_ascii_strtoull (strchr (line, ':') + 1, NULL, 10);
      g_string_append_printf (request, "%s\n", g_strchomp (line));
    }
  g_autofree char *body = g_malloc0 (length + 1);
  g_input_stream_read_all (G_INPUT_STREAM (input), body, length, NULL, NULL, NULL);
  return g_strconcat (request->str, body, NULL);
}

static gboolean
is_word (GBytes *reply, const char *word)
{
  g_autoptr (GBytes) bytes = g_bytes_new_static (word, strlen (word));
  return g_bytes_equal (reply, bytes);
}

static gpointer
serve (gpointer data)
{
  g_autofree Client *client = data;
  g_autoptr (GIOStream) stream = G_IO_STREAM (client->connection);
  g_autoptr (GDataInputStream) input =
      g_data_input_stream_new (g_io_stream_get_input_stream (stream));
  char *request;
  while ((request = read_request (input)) != NULL)
    {
      client->server->request_count++;
      g_autoptr (GBytes) reply = g_async_queue_try_pop (client->server->replies);
      g_async_queue_push (client->server->requests, request);
      if (reply == NULL || is_word (reply, CANNED_HANG_UP))
        break;
      if (!is_word (reply, CANNED_STALL))
        g_output_stream_write_all (g_io_stream_get_output_stream (stream),
                                   g_bytes_get_data (reply, NULL), g_bytes_get_size (reply), NULL,
                                   NULL, NULL);
    }
  return NULL;
}

static gpointer
accept_all (gpointer data)
{
  CannedServer *self = data;
  g_autoptr (GPtrArray) threads = g_ptr_array_new ();
  GSocketConnection *connection;
  while ((connection = g_socket_listener_accept (self->listener, NULL, self->stop, NULL)) != NULL)
    {
      self->connection_count++;
      Client client = { self, connection };
      g_ptr_array_add (threads, g_thread_new ("serve", serve, g_memdup2 (&client, sizeof client)));
    }
  for (guint i = 0; i < threads->len; i++)
    g_thread_join (threads->pdata[i]);
  return NULL;
}

CannedServer *
canned_server_new (void)
{
  CannedServer *self = g_new0 (CannedServer, 1);
  self->listener = g_socket_listener_new ();
  self->stop = g_cancellable_new ();
  self->replies = g_async_queue_new_full ((GDestroyNotify) g_bytes_unref);
  self->requests = g_async_queue_new_full (g_free);

  g_autoptr (GSocketAddress) any_port = g_inet_socket_address_new_from_string ("127.0.0.1", 0);
  g_autoptr (GSocketAddress) bound = NULL;
  g_assert_true (g_socket_listener_add_address (self->listener, any_port, G_SOCKET_TYPE_STREAM,
                                                G_SOCKET_PROTOCOL_TCP, NULL, &bound, NULL));
  self->host = g_socket_connectable_to_string (G_SOCKET_CONNECTABLE (bound));
  self->acceptor = g_thread_new ("accept", accept_all, self);
  return self;
}

void
canned_server_free (CannedServer *self)
{
  g_cancellable_cancel (self->stop);
  g_thread_join (self->acceptor);
  g_socket_listener_close (self->listener);
  g_object_unref (self->listener);
  g_object_unref (self->stop);
  g_async_queue_unref (self->replies);
  g_async_queue_unref (self->requests);
  g_free (self->host);
  g_free (self);
}

const char *
canned_server_get_host (CannedServer *self)
{
  return self->host;
}

void
canned_server_add_raw (CannedServer *self, const char *bytes)
{
  g_async_queue_push (self->replies, g_bytes_new (bytes, strlen (bytes)));
}

void
canned_server_add_bytes (CannedServer *self, int status, const char *headers, const void *body,
                         gsize length)
{
  GString *reply = g_string_new (NULL);
  g_string_printf (reply, "HTTP/1.1 %d Canned\r\nContent-Length: %zu\r\n%s\r\n", status, length,
                   headers);
  g_string_append_len (reply, body, (gssize) length);
  g_async_queue_push (self->replies, g_string_free_to_bytes (reply));
}

void
canned_server_add (CannedServer *self, int status, const char *body)
{
  canned_server_add_bytes (self, status, "", body, strlen (body));
}

char *
canned_server_pop_request (CannedServer *self)
{
  char *request = g_async_queue_timeout_pop (self->requests, DFS_SECONDS (30));
  g_assert_nonnull (request);
  return request;
}

int
canned_server_count_requests (CannedServer *self)
{
  return self->request_count;
}

int
canned_server_count_connections (CannedServer *self)
{
  return self->connection_count;
}
