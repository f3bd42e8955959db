/* libcurl cannot share a connection between threads that use it at once. So a request borrows a
 * Connection, which is a curl handle with its sockets, and runs it on the caller's own thread. */
#include "provider/lib/http/http.h"

#include "base/thread.h"
#include "base/wait.h"
#include "provider/lib/http/url.h"

#include <curl/curl.h>
#include <fcntl.h>

#define DEFAULT_MAX_REPLY ((gsize) 16 * 1024 * 1024)
#define MAX_ERROR_REPLY ((gsize) 64 * 1024)
#define MAX_HEADER_BYTES ((gsize) 256 * 1024)
#define BUFFER_BYTES (256L * 1024)
#define SHORTEST_SILENCE DFS_SECONDS (2)
#define CHECK_TRUST "Check the URL and the clock, or name the authorities to trust in SSL_CERT_FILE"
#define LONGEST_SILENCE DFS_SECONDS (30)
#define MAX_IDLE_CONNECTIONS 32
#define SHORTEST_SECRET 8

typedef struct
{
  struct curl_slist *sent_headers;
  gsize max_reply;
  gboolean may_resend;
  gboolean sent;
  gboolean too_big;
  gboolean gave_up;
  curl_off_t moved; /* bytes of both bodies, as they are on the wire */
  DfsWatchdog watchdog;
  gsize header_bytes;
  GHashTable *headers;
  GString *body;
  char reason[CURL_ERROR_SIZE];
} Transfer;

typedef struct
{
  CURLM *multi;
  CURL *easy;
  char *origin; /* the scheme, host and port that it talks to */
  Transfer transfer;
} Connection;

struct DfsHttp
{
  DfsProvider *provider;
  char *ca_file;
  GMutex mutex;
  GQueue idle; /* of Connection, the last used first; under mutex */
};

static void
transfer_clear (Transfer *self)
{
  curl_slist_free_all (self->sent_headers);
  g_clear_pointer (&self->headers, g_hash_table_unref);
  if (self->body != NULL)
    g_string_free (self->body, TRUE);
  *self = (Transfer){ 0 };
}

static void
connection_free (gpointer data)
{
  Connection *self = data;
  curl_multi_remove_handle (self->multi, self->easy);
  curl_easy_cleanup (self->easy);
  curl_multi_cleanup (self->multi);
  transfer_clear (&self->transfer);
  g_free (self->origin);
  g_free (self);
}

void
dfs_http_init (void)
{
  static gsize once;
  if (g_once_init_enter (&once))
    {
      curl_global_init (CURL_GLOBAL_DEFAULT);
      g_once_init_leave (&once, 1);
    }
}

DfsHttp *
dfs_http_new (DfsProvider *provider)
{
  dfs_http_init ();
  DfsHttp *self = g_new0 (DfsHttp, 1);
  self->provider = provider;
  self->ca_file = g_strdup (g_getenv ("SSL_CERT_FILE"));
  g_mutex_init (&self->mutex);
  return self;
}

void
dfs_http_free (DfsHttp *self)
{
  if (self == NULL)
    return;
  g_queue_clear_full (&self->idle, connection_free);
  g_mutex_clear (&self->mutex);
  g_free (self->ca_file);
  g_free (self);
}

static Connection *
take_idle_connection (DfsHttp *self, const char *origin)
{
  DFS_LOCK (&self->mutex);
  for (GList *link = self->idle.head; link != NULL; link = link->next)
    {
      Connection *connection = link->data;
      if (g_str_equal (connection->origin, origin))
        {
          g_queue_delete_link (&self->idle, link);
          return connection;
        }
    }
  return NULL;
}

static Connection *
borrow_connection (DfsHttp *self, const char *origin)
{
  Connection *connection = take_idle_connection (self, origin);
  if (connection != NULL)
    return connection;
  connection = g_new0 (Connection, 1);
  connection->multi = curl_multi_init ();
  connection->easy = curl_easy_init ();
  connection->origin = g_strdup (origin);
  return connection;
}

static void
return_connection (DfsHttp *self, Connection *connection, gboolean completed)
{
  if (!completed)
    {
      /* Freeing a handle waits for its name lookup, which nothing can interrupt. */
      if (connection->transfer.sent || dfs_url_is_loopback (connection->origin)
          || !dfs_run_in_thread (connection_free, connection, NULL))
        connection_free (connection);
      return;
    }
  curl_multi_remove_handle (connection->multi, connection->easy);
  curl_easy_reset (connection->easy);
  transfer_clear (&connection->transfer);

  g_mutex_lock (&self->mutex);
  g_queue_push_head (&self->idle, connection);
  Connection *oldest =
      self->idle.length > MAX_IDLE_CONNECTIONS ? g_queue_pop_tail (&self->idle) : NULL;
  g_mutex_unlock (&self->mutex);
  g_clear_pointer (&oldest, connection_free);
}

static int
on_socket (void *data G_GNUC_UNUSED, curl_socket_t fd, curlsocktype purpose G_GNUC_UNUSED)
{
  /* Commands of a local pool must not inherit a connection to a provider. */
  return fcntl (fd, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static int
on_connected (void *data, char *remote G_GNUC_UNUSED, char *local G_GNUC_UNUSED,
              int remote_port G_GNUC_UNUSED, int local_port G_GNUC_UNUSED)
{
  /* When a reused connection dies unanswered, libcurl sends the request again, even a POST. */
  Transfer *self = data;
  if (self->sent && !self->may_resend)
    return CURL_PREREQFUNC_ABORT;
  self->sent = TRUE;
  return CURL_PREREQFUNC_OK;
}

static int
on_progress (void *data, curl_off_t to_receive G_GNUC_UNUSED, curl_off_t received,
             curl_off_t to_send G_GNUC_UNUSED, curl_off_t sent)
{
  Transfer *self = data;
  if (received + sent > self->moved)
    dfs_watchdog_feed (&self->watchdog, received + sent - self->moved);
  self->moved = received + sent;
  return 0;
}

static size_t
on_header (char *line, size_t size G_GNUC_UNUSED, size_t length, void *data)
{
  Transfer *self = data;
  dfs_watchdog_feed (&self->watchdog, length);
  self->header_bytes += length;
  self->too_big = self->header_bytes > MAX_HEADER_BYTES;
  const char *colon = memchr (line, ':', length);
  if (colon != NULL)
    g_hash_table_insert (self->headers, g_ascii_strdown (line, colon - line),
                         g_strstrip (g_strndup (colon + 1, line + length - colon - 1)));
  return self->too_big ? 0 : length;
}

static int
get_status (Connection *self)
{
  long status = 0;
  curl_easy_getinfo (self->easy, CURLINFO_RESPONSE_CODE, &status);
  return (int) status;
}

static size_t
on_body (char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *data)
{
  Connection *connection = data;
  Transfer *self = &connection->transfer;
  gsize total = self->body->len + length;
  /* However short the wanted reply is, there is room for the reason why it was refused. */
  if (total > self->max_reply
      && (total > MAX_ERROR_REPLY || get_status (connection) < DFS_HTTP_REDIRECT))
    {
      self->too_big = TRUE;
      return 0;
    }
  g_string_append_len (self->body, bytes, (gssize) length);
  return length;
}

static gboolean
check_header (const char *name, const char *value, GError **error)
{
  for (const char *p = value; p != NULL && *p != '\0'; p++)
    if (!g_ascii_isprint (*p))
      return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                       "Check the pool's configuration and credentials",
                       "The value for the header %s is not printable ASCII", name);
  return TRUE;
}

static gboolean
check_request (const DfsHttpRequest *request, GError **error)
{
  for (const char *const *pair = request->headers; pair != NULL && *pair != NULL; pair += 2)
    if (!check_header (pair[0], pair[1], error))
      return FALSE;
  return check_header ("Authorization", request->bearer, error)
         && check_header ("Content-Type", request->content_type, error)
         && (request->metadata_server || dfs_url_check (request->url, error));
}

static void
add_header (Transfer *self, const char *name, const char *prefix, const char *value)
{
  if (value == NULL)
    return;
  g_autofree char *line = g_strconcat (name, ": ", prefix, value, NULL);
  self->sent_headers = curl_slist_append (self->sent_headers, line);
}

static void
set_message (Connection *self, const DfsHttpRequest *request)
{
  Transfer *transfer = &self->transfer;
  gsize size = 0;
  const char *body = request->body != NULL ? g_bytes_get_data (request->body, &size) : NULL;
  if (request->json != NULL)
    {
      body = dfs_json_text (request->json);
      size = strlen (body);
    }
  if (body != NULL || g_str_equal (request->method, "POST") || g_str_equal (request->method, "PUT"))
    {
      curl_easy_setopt (self->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) size);
      curl_easy_setopt (self->easy, CURLOPT_POSTFIELDS, body != NULL ? body : "");
    }

  /* An empty value drops the header that libcurl would add. */
  const char *usual_type = body != NULL ? "application/json" : "";
  add_header (transfer, "Expect", "", "");
  add_header (transfer, "Content-Type", "",
              request->content_type != NULL ? request->content_type : usual_type);
  add_header (transfer, "Authorization", "Bearer ", request->bearer);
  for (const char *const *pair = request->headers; pair != NULL && *pair != NULL; pair += 2)
    add_header (transfer, pair[0], "", pair[1]);
  curl_easy_setopt (self->easy, CURLOPT_HTTPHEADER, transfer->sent_headers);
  curl_easy_setopt (self->easy, CURLOPT_CUSTOMREQUEST, request->method);
  curl_easy_setopt (self->easy, CURLOPT_URL, request->url);
}

static void
prepare (DfsHttp *self, Connection *connection, const DfsHttpRequest *request)
{
  gint64 silence = request->silence;
  if (silence == 0)
    silence = CLAMP (self->provider->retry_timeout / 3, SHORTEST_SILENCE, LONGEST_SILENCE);
  connection->transfer = (Transfer){
    .max_reply = request->max_reply != 0 ? request->max_reply : DEFAULT_MAX_REPLY,
    .may_resend = g_str_equal (request->method, "GET"),
    .watchdog = dfs_watchdog_start (silence, request->liveness),
    .headers = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free),
    .body = g_string_new (NULL),
  };
  set_message (connection, request);

  CURL *easy = connection->easy;
  if (request->metadata_server || dfs_url_is_loopback (request->url))
    curl_easy_setopt (easy, CURLOPT_PROXY, "");
  if (self->ca_file != NULL && *self->ca_file != '\0')
    curl_easy_setopt (easy, CURLOPT_CAINFO, self->ca_file);
  /* Google compresses a reply only if the user agent names gzip too. */
  curl_easy_setopt (easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION " (gzip)");
  curl_easy_setopt (easy, CURLOPT_ACCEPT_ENCODING, "gzip");
  curl_easy_setopt (easy, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_2TLS);
  curl_easy_setopt (easy, CURLOPT_SSLVERSION, (long) CURL_SSLVERSION_TLSv1_2);
  curl_easy_setopt (easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt (easy, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt (easy, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt (easy, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
  curl_easy_setopt (easy, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_BYTES);
  curl_easy_setopt (easy, CURLOPT_ERRORBUFFER, connection->transfer.reason);
  curl_easy_setopt (easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
  curl_easy_setopt (easy, CURLOPT_PREREQFUNCTION, on_connected);
  curl_easy_setopt (easy, CURLOPT_PREREQDATA, &connection->transfer);
  curl_easy_setopt (easy, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt (easy, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt (easy, CURLOPT_XFERINFODATA, &connection->transfer);
  curl_easy_setopt (easy, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt (easy, CURLOPT_HEADERDATA, &connection->transfer);
  curl_easy_setopt (easy, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt (easy, CURLOPT_WRITEDATA, connection);
}

static void
on_cancelled (GCancellable *cancellable G_GNUC_UNUSED, gpointer multi)
{
  curl_multi_wakeup (multi);
}

static CURLcode
drive (Connection *self, GCancellable *cancellable)
{
  if (curl_multi_add_handle (self->multi, self->easy) != CURLM_OK)
    return CURLE_FAILED_INIT;
  while (!g_cancellable_is_cancelled (cancellable))
    {
      int count;
      if (curl_multi_perform (self->multi, &count) != CURLM_OK)
        return CURLE_FAILED_INIT;
      const CURLMsg *done = curl_multi_info_read (self->multi, &count);
      if (done != NULL)
        return done->data.result;

      gint64 left = dfs_watchdog_get_time_left (&self->transfer.watchdog);
      self->transfer.gave_up = left == 0;
      if (self->transfer.gave_up)
        return CURLE_OPERATION_TIMEDOUT;
      int milliseconds = (int) (MIN (left, LONGEST_SILENCE) / G_TIME_SPAN_MILLISECOND) + 1;
      if (curl_multi_poll (self->multi, NULL, 0, milliseconds, NULL) != CURLM_OK)
        return CURLE_FAILED_INIT;
    }
  return CURLE_ABORTED_BY_CALLBACK;
}

static CURLcode
perform (Connection *self, GCancellable *cancellable)
{
  gulong handler = 0;
  if (cancellable != NULL)
    handler = g_cancellable_connect (cancellable, G_CALLBACK (on_cancelled), self->multi, NULL);
  CURLcode result = drive (self, cancellable);
  g_cancellable_disconnect (cancellable, handler);
  return result;
}

static void
explain (const Connection *self, CURLcode result, GError **error)
{
  const Transfer *transfer = &self->transfer;
  DfsError code = transfer->sent ? DFS_ERROR_OUTCOME_UNKNOWN : DFS_ERROR_NOT_RUN;
  g_autofree char *reason =
      dfs_http_quote (*transfer->reason != '\0' ? transfer->reason : curl_easy_strerror (result));
  if (transfer->too_big)
    dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The reply from %s is longer than %zu bytes",
              self->origin, transfer->max_reply);
  else if (transfer->gave_up && dfs_watchdog_saw_drip (&transfer->watchdog))
    dfs_fail (error, code, NULL, "The reply from %s comes too slowly", self->origin);
  else if (transfer->gave_up)
    dfs_fail (error, code, NULL, "No answer from %s for %.0f s", self->origin,
              (double) transfer->watchdog.silence / G_USEC_PER_SEC);
  else if (result == CURLE_ABORTED_BY_CALLBACK)
    dfs_fail (error, code, NULL, "The connection to %s closed before the reply", self->origin);
  else if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
    dfs_fail (error, DFS_ERROR_UNAVAILABLE, CHECK_TRUST, "Cannot verify the certificate of %s: %s",
              self->origin, reason);
  /* Either a broken connection, or a certificate whose signature is not its authority's. */
  else if (result == CURLE_SSL_CONNECT_ERROR)
    dfs_fail (error, code, CHECK_TRUST, "The TLS handshake with %s failed: %s", self->origin,
              reason);
  else
    dfs_fail (error, code, NULL, "%s %s: %s", transfer->sent ? "No answer from" : "Cannot reach",
              self->origin, reason);
}

static void
redact (GString *text, const char *secret)
{
  if (secret != NULL && strlen (secret) >= SHORTEST_SECRET)
    g_string_replace (text, secret, "***", 0);
}

static DfsHttpReply *
take_reply (Connection *self, const DfsHttpRequest *request)
{
  DfsHttpReply *reply = g_new0 (DfsHttpReply, 1);
  reply->status = get_status (self);
  if (!dfs_http_reply_is_ok (reply))
    {
      redact (self->transfer.body, request->bearer);
      for (const char *const *pair = request->headers; pair != NULL && *pair != NULL; pair += 2)
        if (g_regex_match_simple ("key|token|authorization", pair[0], G_REGEX_CASELESS, 0))
          redact (self->transfer.body, pair[1]);
    }
  reply->headers = g_steal_pointer (&self->transfer.headers);
  reply->body = g_string_free_to_bytes (g_steal_pointer (&self->transfer.body));
  return reply;
}

static void
record_stats (DfsHttp *self, Connection *connection, const DfsHttpRequest *request, gint64 start)
{
  curl_off_t sent = 0;
  curl_off_t received = 0;
  curl_easy_getinfo (connection->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
  curl_easy_getinfo (connection->easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
  self->provider->stats.bytes_sent += sent;
  self->provider->stats.bytes_received += received;
  /* A query may hold a signature, so it is left out. */
  g_debug ("%s: %s %.*s: status %d, %ld bytes out, %ld in, %ld ms", self->provider->config->name,
           request->method, (int) strcspn (request->url, "?"), request->url,
           get_status (connection), (long) sent, (long) received,
           (long) ((dfs_monotonic_time () - start) / G_TIME_SPAN_MILLISECOND));
}

DfsHttpReply *
dfs_http_send (DfsHttp *self, const DfsHttpRequest *request, GCancellable *cancellable,
               GError **error)
{
  if (g_cancellable_set_error_if_cancelled (cancellable, error) || !check_request (request, error))
    return NULL;
  gint64 start = dfs_monotonic_time ();
  g_autofree char *origin = dfs_url_dup_origin (request->url);
  Connection *connection = borrow_connection (self, origin);
  prepare (self, connection, request);
  self->provider->stats.requests++;
  CURLcode result = perform (connection, cancellable);
  record_stats (self, connection, request, start);

  DfsHttpReply *reply = result == CURLE_OK ? take_reply (connection, request) : NULL;
  if (reply == NULL && !g_cancellable_set_error_if_cancelled (cancellable, error))
    explain (connection, result, error);
  return_connection (self, connection, reply != NULL);
  return reply;
}
