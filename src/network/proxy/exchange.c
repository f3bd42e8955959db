#include "network/proxy/exchange.h"

#include "base/error.h"

#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"
#define LAST_CHUNK "0\r\n\r\n"

enum
{
  MAX_REPLY_HEAD_BYTES = 256 * 1024,
  MAX_REPLY_HEADERS = 1000,
};

typedef struct
{
  const DfsExchange *exchange;
  struct curl_slist *request_lines;
  gboolean is_upload_paused;
  GPtrArray *reply_headers;
  gsize reply_head_bytes;
  gboolean has_replied;
  gboolean is_chunked;
  GString *piece;
  GError *failure; /* of a callback */
} Run;

static void
run_clear (Run *self)
{
  curl_slist_free_all (self->request_lines);
  g_ptr_array_unref (self->reply_headers);
  g_string_free (self->piece, TRUE);
  g_clear_error (&self->failure);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Run, run_clear)

static gboolean
has_body_to_give (const DfsRequest *request)
{
  return request->body->len > 0 || request->is_complete;
}

static size_t
read_body (char *bytes, size_t size G_GNUC_UNUSED, size_t room, void *data)
{
  Run *self = data;
  DfsRequest *request = self->exchange->request;
  if (!has_body_to_give (request)
      && !dfs_client_advance (self->exchange->client, request, &self->failure))
    return CURL_READFUNC_ABORT;
  self->is_upload_paused = !has_body_to_give (request);
  if (self->is_upload_paused)
    return CURL_READFUNC_PAUSE;
  gsize count = MIN (room, request->body->len);
  if (count > 0)
    {
      memcpy (bytes, request->body->data, count);
      g_byte_array_remove_range (request->body, 0, count);
    }
  return count;
}

static gboolean
resume_upload (gpointer data, gboolean *out_wants_input, GError **error)
{
  Run *self = data;
  const DfsExchange *exchange = self->exchange;
  if (!self->is_upload_paused)
    return TRUE;
  if (!dfs_client_advance (exchange->client, exchange->request, error))
    return FALSE;
  *out_wants_input = self->is_upload_paused = !has_body_to_give (exchange->request);
  if (!self->is_upload_paused)
    curl_easy_pause (exchange->handle, CURLPAUSE_CONT);
  return TRUE;
}

static gboolean
send_text (Run *self, const char *text, gsize size)
{
  DfsClient *client = self->exchange->client;
  return self->failure == NULL && dfs_client_check (client, &self->failure)
         && dfs_client_write (client, text, size, &self->failure);
}

/* Returns -1 unless the body's length is beyond doubt, and stays as it is. */
static gint64
get_reply_length (Run *self)
{
  const char *text = dfs_headers_get (self->reply_headers, "Content-Length");
  guint64 length;
  return text != NULL && self->exchange->redactor == NULL
                 && dfs_headers_count (self->reply_headers, "Transfer-Encoding") == 0
                 && g_ascii_string_to_unsigned (text, 10, 0, G_MAXINT64, &length, NULL)
             ? (gint64) length
             : -1;
}

static void
format_head (Run *self, guint status, GString *head)
{
  const DfsRequest *request = self->exchange->request;
  gint64 length = get_reply_length (self);
  self->is_chunked = length < 0 && !request->is_http_1_0 && !g_str_equal (request->method, "HEAD")
                     && status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
  dfs_headers_remove_hop_by_hop (self->reply_headers);
  if (self->exchange->redactor != NULL)
    dfs_headers_remove (self->reply_headers, "Content-Encoding");

  g_string_printf (head, "HTTP/1.1 %u %s\r\n", status, http_status_str (status));
  for (guint i = 0; i < self->reply_headers->len; i++)
    {
      const DfsHeader *header = self->reply_headers->pdata[i];
      g_string_append_printf (head, "%s: %s\r\n", header->name->str, header->value->str);
    }
  if (length >= 0)
    g_string_append_printf (head, "Content-Length: %" G_GINT64_FORMAT "\r\n", length);
  if (self->is_chunked)
    g_string_append (head, "Transfer-Encoding: chunked\r\n");
  if (request->keep_alive && request->is_complete)
    g_string_append_printf (head, "Keep-Alive: timeout=%d\r\n\r\n", DFS_CLIENT_HEAD_SECONDS);
  else
    g_string_append (head, "Connection: close\r\n\r\n");
}

static gboolean
fail_bad_reply (Run *self)
{
  return dfs_fail (&self->failure, DFS_ERROR_UNAVAILABLE, "Check the server",
                   "The head of the server's reply is malformed or too long");
}

static gboolean
end_head (Run *self)
{
  const DfsExchange *exchange = self->exchange;
  long status = 0;
  curl_easy_getinfo (exchange->handle, CURLINFO_RESPONSE_CODE, &status);
  if (status == HTTP_STATUS_SWITCHING_PROTOCOLS || !dfs_headers_tidy (self->reply_headers))
    return fail_bad_reply (self);
  if (status < HTTP_STATUS_OK)
    {
      g_ptr_array_set_size (self->reply_headers, 0);
      return TRUE;
    }
  format_head (self, (guint) status, self->piece);
  if (exchange->redactor != NULL)
    dfs_redactor_filter (exchange->redactor, self->piece, TRUE);
  self->has_replied = TRUE;
  exchange->on_reply ((guint) status, exchange->data);
  return send_text (self, self->piece->str, self->piece->len);
}

static gboolean
take_line (Run *self, char *line)
{
  GPtrArray *headers = self->reply_headers;
  char *colon = strchr (line, ':');
  if (*line == '\0')
    return end_head (self);
  if (g_ascii_isspace (*line) && headers->len > 0)
    g_string_append (((DfsHeader *) headers->pdata[headers->len - 1])->value, line);
  else if (colon != NULL && !g_str_has_prefix (line, "HTTP/"))
    {
      *colon = '\0';
      dfs_headers_add (headers, g_strchomp (line), colon + 1);
    }
  return (self->reply_head_bytes <= MAX_REPLY_HEAD_BYTES && headers->len <= MAX_REPLY_HEADERS)
         || fail_bad_reply (self);
}

static size_t
on_header (char *text, size_t size G_GNUC_UNUSED, size_t length, void *data)
{
  Run *self = data;
  if (self->has_replied) /* trailers are dropped */
    return length;
  self->reply_head_bytes += length;
  g_autofree char *line = g_strndup (text, length);
  line[strcspn (line, "\r\n")] = '\0';
  return take_line (self, line) ? length : 0;
}

static gboolean
send_body (Run *self, const char *bytes, gsize size, gboolean is_last)
{
  DfsRedactor *redactor = self->exchange->redactor;
  if (redactor == NULL && !self->is_chunked)
    return send_text (self, bytes, size);
  GString *piece = g_string_append_len (g_string_truncate (self->piece, 0), bytes, (gssize) size);
  if (redactor != NULL)
    dfs_redactor_filter (redactor, piece, is_last);
  if (self->is_chunked && piece->len > 0)
    {
      g_autofree char *size_line = g_strdup_printf ("%zx\r\n", piece->len);
      g_string_append (g_string_prepend (piece, size_line), "\r\n");
    }
  if (self->is_chunked && is_last)
    g_string_append (piece, LAST_CHUNK);
  return send_text (self, piece->str, piece->len);
}

static size_t
on_body (char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *data)
{
  Run *self = data;
  return self->has_replied && send_body (self, bytes, length, FALSE) ? length : 0;
}

static void
add_line (Run *self, const char *line)
{
  self->request_lines = curl_slist_append (self->request_lines, line);
}

/* To libcurl, "Name:" drops a header of its own, and "Name;" sends an empty one. */
static void
set_headers (Run *self)
{
  const DfsExchange *exchange = self->exchange;
  GPtrArray *headers = exchange->request->headers;
  dfs_headers_remove_hop_by_hop (headers);
  dfs_headers_remove (headers, "Host");
  if (exchange->redactor != NULL)
    {
      dfs_headers_remove (headers, "Accept-Encoding");
      curl_easy_setopt (exchange->handle, CURLOPT_ACCEPT_ENCODING, "gzip");
    }
  for (guint i = 0; i < headers->len; i++)
    {
      const DfsHeader *header = headers->pdata[i];
      g_autofree char *line = g_strconcat (header->name->str, header->value->len > 0 ? ": " : ";",
                                           header->value->str, NULL);
      add_line (self, line);
    }
  add_line (self, "Expect:");
  if (dfs_headers_count (headers, "Accept") == 0)
    add_line (self, "Accept:");
  if (exchange->key_line != NULL)
    add_line (self, exchange->key_line);
  curl_easy_setopt (exchange->handle, CURLOPT_HTTPHEADER, self->request_lines);
}

static void
set_request (Run *self)
{
  CURL *handle = self->exchange->handle;
  const DfsRequest *request = self->exchange->request;
  set_headers (self);
  if (g_str_equal (request->method, "HEAD"))
    curl_easy_setopt (handle, CURLOPT_NOBODY, 1L);
  else if (request->has_body)
    {
      curl_easy_setopt (handle, CURLOPT_UPLOAD, 1L);
      curl_easy_setopt (handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t) request->body_length);
    }
  curl_easy_setopt (handle, CURLOPT_CUSTOMREQUEST, request->method);
  curl_easy_setopt (handle, CURLOPT_READFUNCTION, read_body);
  curl_easy_setopt (handle, CURLOPT_READDATA, self);
  curl_easy_setopt (handle, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt (handle, CURLOPT_HEADERDATA, self);
  curl_easy_setopt (handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt (handle, CURLOPT_WRITEDATA, self);
}

gboolean
dfs_exchange_run (const DfsExchange *exchange, GError **error)
{
  g_auto (Run) self = { exchange, .reply_headers = dfs_headers_new (), .piece = g_string_new ("") };
  const DfsRequest *request = exchange->request;
  if (!request->is_complete && !request->is_http_1_0
      && dfs_headers_count (request->headers, "Expect") > 0
      && !dfs_client_write (exchange->client, CONTINUE, strlen (CONTINUE), error))
    return FALSE;
  set_request (&self);
  g_autoptr (GError) failure = NULL;
  if (dfs_upstream_run (exchange->upstream, resume_upload, &self, &failure)
      && (self.has_replied ? send_body (&self, "", 0, TRUE) : fail_bad_reply (&self)))
    return TRUE;
  /* A transfer that was cut short still points to this stack frame. */
  dfs_upstream_abort (exchange->upstream);
  return dfs_propagate (error, self.failure != NULL ? &self.failure : &failure);
}
