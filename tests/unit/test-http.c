/* The HTTP client and what the adapters share around it. */
#include "canned-server.h"

#include "base/wait.h"
#include "provider/lib/http/http.h"
#include "provider/lib/http/url.h"
#include "provider/lib/retry.h"

#include <zlib.h>

typedef struct
{
  CannedServer *server;
  DfsProvider provider;
  DfsHttp *http;
  char *url;
  GCancellable *cancellable;
} Fixture;

static void
set_up (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  self->server = canned_server_new ();
  self->provider.config = dfs_pool_config_new ("test", "pool", "none");
  self->provider.retry_timeout = DFS_SECONDS (30);
  self->http = dfs_http_new (&self->provider);
  self->url = g_strconcat ("http://", canned_server_get_host (self->server), "/x", NULL);
  self->cancellable = g_cancellable_new ();
}

static void
tear_down (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  dfs_http_free (self->http);
  g_clear_pointer (&self->server, canned_server_free);
  dfs_pool_config_unref (self->provider.config);
  g_object_unref (self->cancellable);
  g_free (self->url);
}

static DfsHttpReply *
try_request (Fixture *self, DfsHttpRequest request, GError **error)
{
  request.url = self->url;
  request.method = request.method != NULL ? request.method : "POST";
  return dfs_http_send (self->http, &request, self->cancellable, error);
}

static void
expect_status (Fixture *self, DfsHttpRequest request, int status)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsHttpReply) reply = try_request (self, request, &error);
  g_assert_no_error (error);
  g_assert_cmpint (reply->status, ==, status);
}

static void
expect_failure (Fixture *self, DfsHttpRequest request, DfsError code)
{
  g_autoptr (GError) error = NULL;
  g_assert_null (try_request (self, request, &error));
  g_assert_error (error, DFS_ERROR, (int) code);
}

static gpointer
send_once (gpointer self)
{
  expect_status (self, (DfsHttpRequest){ 0 }, 200);
  return NULL;
}

static void
test_threads_share_a_connection (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  for (int i = 0; i < 3; i++)
    {
      canned_server_add (self->server, 200, "four");
      g_thread_join (g_thread_new ("send", send_once, self));
    }
  g_assert_cmpint (canned_server_count_connections (self->server), ==, 1);
  g_assert_cmpint (self->provider.stats.requests, ==, 3);
  g_assert_cmpint (self->provider.stats.bytes_received, ==, 12);
}

static void
test_only_a_get_is_resent (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  canned_server_add (self->server, 200, "");
  canned_server_add_raw (self->server, CANNED_HANG_UP);
  canned_server_add (self->server, 201, "");
  canned_server_add_raw (self->server, CANNED_HANG_UP);
  canned_server_add (self->server, 202, "");
  expect_status (self, (DfsHttpRequest){ 0 }, 200);
  expect_status (self, (DfsHttpRequest){ .method = "GET" }, 201);
  expect_failure (self, (DfsHttpRequest){ 0 }, DFS_ERROR_OUTCOME_UNKNOWN);
  g_assert_cmpint (canned_server_count_requests (self->server), ==, 4);
}

static void
test_refused_was_not_run (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  /* A port that is bound and not listening refuses, and nobody else can take it. */
  g_autoptr (GSocket) socket = g_socket_new (G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, NULL);
  g_autoptr (GSocketAddress) any_port = g_inet_socket_address_new_from_string ("127.0.0.1", 0);
  g_assert_true (g_socket_bind (socket, any_port, FALSE, NULL));
  g_autoptr (GSocketAddress) bound = g_socket_get_local_address (socket, NULL);
  g_autofree char *host = g_socket_connectable_to_string (G_SOCKET_CONNECTABLE (bound));
  g_free (self->url);
  self->url = g_strconcat ("http://", host, NULL);
  expect_failure (self, (DfsHttpRequest){ 0 }, DFS_ERROR_NOT_RUN);
}

static void
test_silence (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  DfsHttpRequest request = { .silence = DFS_MILLISECONDS (300) };
  canned_server_add_raw (self->server, CANNED_STALL);
  expect_failure (self, request, DFS_ERROR_OUTCOME_UNKNOWN);
  canned_server_add_raw (self->server, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf");
  expect_failure (self, request, DFS_ERROR_OUTCOME_UNKNOWN);
}

static gpointer
cancel_on_arrival (gpointer data)
{
  Fixture *self = data;
  g_free (canned_server_pop_request (self->server));
  g_cancellable_cancel (self->cancellable);
  return NULL;
}

static void
test_cancel (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  canned_server_add_raw (self->server, CANNED_STALL);
  GThread *thread = g_thread_new ("cancel", cancel_on_arrival, self);
  g_autoptr (GError) error = NULL;
  gint64 start = dfs_monotonic_time ();
  g_assert_null (try_request (self, (DfsHttpRequest){ .silence = DFS_FOREVER }, &error));
  g_assert_error (error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  g_assert_cmpint (dfs_monotonic_time () - start, <, DFS_SECONDS (20));
  g_thread_join (thread);
}

static void
test_limit_counts_inflated_bytes (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  enum
  {
    SIZE = 1000000,
    GZIP_WINDOW = 31
  };
  g_autofree guchar *zeros = g_malloc0 (SIZE);
  guchar packed[8192];
  z_stream stream = {
    .next_in = zeros, .avail_in = SIZE, .next_out = packed, .avail_out = sizeof packed
  };
  deflateInit2 (&stream, Z_BEST_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY);
  g_assert_cmpint (deflate (&stream, Z_FINISH), ==, Z_STREAM_END);
  for (int i = 0; i < 2; i++)
    canned_server_add_bytes (self->server, 200, "Content-Encoding: gzip\r\n", packed,
                             stream.total_out);
  deflateEnd (&stream);

  g_autoptr (DfsHttpReply) reply = try_request (self, (DfsHttpRequest){ .max_reply = SIZE }, NULL);
  g_assert_cmpmem (g_bytes_get_data (reply->body, NULL), g_bytes_get_size (reply->body), zeros,
                   SIZE);
  expect_failure (self, (DfsHttpRequest){ .max_reply = SIZE - 1 }, DFS_ERROR_PROTOCOL);
}

static void
test_no_redirect_and_no_expect (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  g_autoptr (GBytes) body = g_bytes_new_take (g_strnfill (2000000, 'x'), 2000000);
  canned_server_add_bytes (self->server, 307, "Location: /y\r\n", "", 0);
  expect_status (self, (DfsHttpRequest){ .body = body }, 307);
  g_autofree char *request = canned_server_pop_request (self->server);
  g_assert_null (strstr (request, "Expect"));
  g_assert_cmpint (canned_server_count_requests (self->server), ==, 1);
  g_assert_cmpint (self->provider.stats.bytes_sent, ==, 2000000);
}

static void
test_header_values_stay_data (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  const char *const headers[] = { "X-Name", "a\r\nX-Other: b", NULL };
  expect_failure (self, (DfsHttpRequest){ .headers = headers }, DFS_ERROR_INVALID_REQUEST);
  expect_failure (self, (DfsHttpRequest){ .bearer = "a\nb" }, DFS_ERROR_INVALID_REQUEST);
  g_assert_cmpint (canned_server_count_connections (self->server), ==, 0);
}

static void
test_refusal (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  const char *body = "slow down, first-secret\nand second-secret";
  const char *const headers[] = { "X-API-Key", "second-secret", NULL };
  canned_server_add_bytes (self->server, 429, "retry-after: 7\r\n", body, strlen (body));
  DfsHttpRequest request = { .bearer = "first-secret", .headers = headers, .max_reply = 1 };
  g_autoptr (DfsHttpReply) reply = try_request (self, request, NULL);
  g_autoptr (GError) error = NULL;
  dfs_http_reply_fail (reply, dfs_http_reply_get_code (reply), NULL, "It",
                       g_bytes_get_data (reply->body, NULL), &error);
  g_assert_error (error, DFS_ERROR, DFS_ERROR_THROTTLED);
  g_assert_cmpstr (error->message, ==, "It answered HTTP 429: slow down, ***\\x0aand ***");
  g_assert_cmpint (dfs_error_get_retry_after (error), ==, DFS_SECONDS (7));
}

static void
test_retry (Fixture *self, gconstpointer data G_GNUC_UNUSED)
{
  const struct
  {
    DfsError failure;
    gboolean repeatable;
    DfsError end;
  } rows[] = {
    { DFS_ERROR_THROTTLED, FALSE, DFS_ERROR_CAPACITY },
    { DFS_ERROR_NOT_RUN, FALSE, DFS_ERROR_UNAVAILABLE },
    { DFS_ERROR_OUTCOME_UNKNOWN, TRUE, DFS_ERROR_UNAVAILABLE },
    { DFS_ERROR_OUTCOME_UNKNOWN, FALSE, DFS_ERROR_OUTCOME_UNKNOWN },
    { DFS_ERROR_DENIED, TRUE, DFS_ERROR_DENIED },
  };
  self->provider.retry_timeout = DFS_MILLISECONDS (300);
  for (gsize i = 0; i < G_N_ELEMENTS (rows); i++)
    {
      g_autoptr (GError) failure = NULL;
      g_autoptr (GError) error = NULL;
      dfs_fail (&failure, rows[i].failure, NULL, "Cause");
      self->provider.stats.retries = 0;
      int retries = 0;
      DfsRetry retry = dfs_retry_begin (&self->provider, rows[i].repeatable);
      while (dfs_retry_again (&retry, failure, NULL, &error))
        retries++;
      g_assert_error (error, DFS_ERROR, (int) rows[i].end);
      g_assert_cmpint (retries != 0, ==, rows[i].end != rows[i].failure);
      g_assert_cmpint (self->provider.stats.retries, ==, retries);
    }
}

static void
test_urls (void)
{
  const char *const good[] = { "https://example.invalid/v1", "http://127.0.0.1:80/x",
                               "http://localhost", "http://[::1]:1" };
  const char *const bad[] = { "",
                              "example.invalid",
                              "ftp://localhost",
                              "http://example.invalid",
                              "http://127.0.0.1.example.invalid",
                              "http://localhost@example.invalid",
                              "http://localhost#@example.invalid",
                              "https://example.invalid/a b" };
  for (gsize i = 0; i < G_N_ELEMENTS (good); i++)
    g_assert_true (dfs_url_check (good[i], NULL));
  for (gsize i = 0; i < G_N_ELEMENTS (bad); i++)
    g_assert_false (dfs_url_check (bad[i], NULL));

  g_autoptr (GString) url = g_string_new ("/x");
  dfs_url_add_query (url, "a", "1&b=+/");
  dfs_url_add_query (url, "absent", NULL);
  dfs_url_add_query (url, "c", "");
  g_assert_cmpstr (url->str, ==, "/x?a=1%26b%3D%2B%2F&c=");
}

#define ADD(name) g_test_add ("/http/" #name, Fixture, NULL, set_up, test_##name, tear_down)

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  ADD (threads_share_a_connection);
  ADD (only_a_get_is_resent);
  ADD (refused_was_not_run);
  ADD (silence);
  ADD (cancel);
  ADD (limit_counts_inflated_bytes);
  ADD (no_redirect_and_no_expect);
  ADD (header_values_stay_data);
  ADD (refusal);
  ADD (retry);
  g_test_add_func ("/http/urls", test_urls);
  return g_test_run ();
}
