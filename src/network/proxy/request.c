#include "network/proxy/request.h"

#include "base/error.h"

static gboolean
count_head (DfsRequest *self, gsize size)
{
  self->head_bytes += size;
  return self->head_bytes <= DFS_REQUEST_MAX_HEAD_BYTES
         && self->headers->len <= DFS_REQUEST_MAX_HEADERS;
}

/* The parser's callbacks return 0 to go on. */

static int
on_target (http_parser *parser, const char *text, size_t size)
{
  DfsRequest *self = parser->data;
  g_string_append_len (self->target, text, (gssize) size);
  return !count_head (self, size);
}

static DfsHeader *
last_header (DfsRequest *self)
{
  return self->headers->pdata[self->headers->len - 1];
}

static int
on_name (http_parser *parser, const char *text, size_t size)
{
  DfsRequest *self = parser->data;
  if (self->has_head) /* trailers are dropped */
    return 0;
  if (!self->is_in_name)
    dfs_headers_add (self->headers, "", "");
  self->is_in_name = TRUE;
  g_string_append_len (last_header (self)->name, text, (gssize) size);
  return !count_head (self, size);
}

static int
on_value (http_parser *parser, const char *text, size_t size)
{
  DfsRequest *self = parser->data;
  if (self->has_head || self->headers->len == 0)
    return 0;
  self->is_in_name = FALSE;
  g_string_append_len (last_header (self)->value, text, (gssize) size);
  return !count_head (self, size);
}

static gboolean
is_target_sound (const GString *target)
{
  for (gsize i = 0; i < target->len; i++)
    if (g_ascii_iscntrl (target->str[i]) || target->str[i] == '#')
      return FALSE;
  return TRUE;
}

/* The fields must say just what the parser is going to do. */
static gboolean
read_framing (DfsRequest *self)
{
  guint codings = dfs_headers_count (self->headers, "Transfer-Encoding");
  guint lengths = dfs_headers_count (self->headers, "Content-Length");
  gboolean is_chunked = (self->parser.flags & F_CHUNKED) != 0;
  gboolean has_length = (self->parser.flags & F_CONTENTLENGTH) != 0;
  self->has_body = is_chunked || has_length;
  self->body_length = is_chunked ? -1 : has_length ? (gint64) self->parser.content_length : 0;
  if (codings != (guint) is_chunked || lengths != (guint) has_length || codings + lengths > 1)
    return FALSE;
  if (!is_chunked)
    return self->body_length >= 0;
  return !self->is_http_1_0
         && g_ascii_strcasecmp (dfs_headers_get (self->headers, "Transfer-Encoding"), "chunked")
                == 0;
}

static int
on_head (http_parser *parser)
{
  DfsRequest *self = parser->data;
  self->method = http_method_str (parser->method);
  self->is_http_1_0 = parser->http_minor == 0;
  self->keep_alive = !self->is_http_1_0 && http_should_keep_alive (parser);
  self->has_head = parser->http_major == 1 && is_target_sound (self->target)
                   && dfs_headers_tidy (self->headers) && read_framing (self)
                   && (parser->method != HTTP_CONNECT || self->body_length == 0);
  return self->has_head ? 0 : -1;
}

static int
on_body (http_parser *parser, const char *bytes, size_t size)
{
  DfsRequest *self = parser->data;
  g_byte_array_append (self->body, (const guint8 *) bytes, size);
  return 0;
}

static int
on_end (http_parser *parser)
{
  DfsRequest *self = parser->data;
  self->is_complete = TRUE;
  http_parser_pause (parser, TRUE);
  return 0;
}

DfsRequest *
dfs_request_new (void)
{
  DfsRequest *self = g_new0 (DfsRequest, 1);
  self->target = g_string_new (NULL);
  self->headers = dfs_headers_new ();
  self->body = g_byte_array_new ();
  http_parser_init (&self->parser, HTTP_REQUEST);
  self->parser.data = self;
  return self;
}

void
dfs_request_free (DfsRequest *self)
{
  g_string_free (self->target, TRUE);
  g_ptr_array_unref (self->headers);
  g_byte_array_unref (self->body);
  g_free (self);
}

gssize
dfs_request_feed (DfsRequest *self, const guint8 *bytes, gsize size, GError **error)
{
  static const http_parser_settings settings = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
  };
  if (size == 0 || self->is_complete)
    return 0;
  gsize used = http_parser_execute (&self->parser, &settings, (const char *) bytes, size);
  enum http_errno problem = HTTP_PARSER_ERRNO (&self->parser);
  if (problem == HPE_OK || problem == HPE_PAUSED)
    return (gssize) used;
  if (problem == HPE_HEADER_OVERFLOW || !count_head (self, 0))
    dfs_fail (error, DFS_ERROR_PROTOCOL, "Send fewer or shorter headers",
              "A request to the proxy has more than %d KiB of headers, or more than %d",
              DFS_REQUEST_MAX_HEAD_BYTES >> 10, DFS_REQUEST_MAX_HEADERS);
  else
    dfs_fail (error, DFS_ERROR_PROTOCOL, "Speak plain HTTP/1.1 to the proxy",
              "A request to the proxy is malformed: %s",
              problem == HPE_CB_headers_complete ? "it has a forbidden byte, or no clear length"
                                                 : http_errno_description (problem));
  return -1;
}
