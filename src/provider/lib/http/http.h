/* The HTTP client of one provider. Any number of threads may send through it at once. */
#pragma once

#include "base/json.h"
#include "provider/provider.h"

typedef enum
{
  DFS_HTTP_OK = 200,
  DFS_HTTP_REDIRECT = 300,
  DFS_HTTP_BAD_REQUEST = 400,
  DFS_HTTP_UNAUTHORIZED = 401,
  DFS_HTTP_PAYMENT_REQUIRED = 402,
  DFS_HTTP_FORBIDDEN = 403,
  DFS_HTTP_NOT_FOUND = 404,
  DFS_HTTP_REQUEST_TIMEOUT = 408,
  DFS_HTTP_CONFLICT = 409,
  DFS_HTTP_GONE = 410,
  DFS_HTTP_TOO_LARGE = 413,
  DFS_HTTP_UNPROCESSABLE = 422,
  DFS_HTTP_TOO_MANY_REQUESTS = 429,
  DFS_HTTP_SERVER_ERROR = 500,
  DFS_HTTP_NOT_IMPLEMENTED = 501,
} DfsHttpStatus;

/* Only method and url are required. */
typedef struct
{
  const char *method;
  const char *url;
  const char *bearer;         /* sent as "Authorization: Bearer ..." */
  const char *const *headers; /* name, value, name, value, NULL; a NULL value is left out */
  json_object *json;          /* the body; or else: */
  GBytes *body;
  const char *content_type; /* default application/json */
  gsize max_reply;          /* bytes after decompression; default 16 MiB */
  gint64 silence;           /* microseconds with no byte; default retry_timeout/3, 2 to 30 s */
  DfsLiveness liveness;     /* for the #DfsWatchdog that keeps @silence */
  gboolean metadata_server; /* a cloud's own: plain http is allowed, and no proxy is used */
} DfsHttpRequest;

typedef struct
{
  int status;
  GBytes *body;        /* never NULL, and a NUL follows its last byte */
  GHashTable *headers; /* see dfs_http_reply_get_header() */
} DfsHttpReply;

typedef struct DfsHttp DfsHttp;

/* For others that use libcurl. */
void dfs_http_init (void);

/* @provider counts the requests and bytes, and must outlive the client. */
DfsHttp *dfs_http_new (DfsProvider *provider);
/* Takes %NULL too. */
void dfs_http_free (DfsHttp *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsHttp, dfs_http_free)

/**
 * dfs_http_send:
 *
 * Makes one attempt and follows no redirect. Only a GET ever reaches the server twice. Where the
 * body of an error reply echoes a key or token of the request, that is redacted.
 *
 * Returns: (transfer full): the reply, whatever its status; or %NULL with
 *   %DFS_ERROR_NOT_RUN if nothing was sent, %DFS_ERROR_OUTCOME_UNKNOWN if no whole reply came,
 *   %DFS_ERROR_PROTOCOL if it is past max_reply, %DFS_ERROR_UNAVAILABLE for a bad certificate,
 *   or %DFS_ERROR_INVALID_REQUEST for a URL or a header that must not be sent
 */
DfsHttpReply *dfs_http_send (DfsHttp *self, const DfsHttpRequest *request,
                             GCancellable *cancellable, GError **error);

void dfs_http_reply_free (DfsHttpReply *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsHttpReply, dfs_http_reply_free)

static inline gboolean
dfs_http_reply_is_ok (const DfsHttpReply *self)
{
  return self->status >= DFS_HTTP_OK && self->status < DFS_HTTP_REDIRECT;
}

/* Returns: (nullable): the value of header @name, in any letter case */
const char *dfs_http_reply_get_header (const DfsHttpReply *self, const char *name);

/* When the reply was sent, in Unix seconds: by the server's clock, or by ours if it has no Date. */
gint64 dfs_http_reply_get_date (const DfsHttpReply *self);

/**
 * dfs_http_reply_get_json:
 *
 * Returns: (transfer full): the body, where an empty one reads as {}; or %NULL with
 *   %DFS_ERROR_OUTCOME_UNKNOWN, since a reply that was cut short looks just so
 */
json_object *dfs_http_reply_get_json (const DfsHttpReply *self, GError **error);

/**
 * dfs_http_reply_get_code:
 *
 * What a failed status usually means. 429 is %DFS_ERROR_THROTTLED and 5xx is
 * %DFS_ERROR_OUTCOME_UNKNOWN. A 404 is %DFS_ERROR_NOT_FOUND only with a JSON body: any other comes
 * from a proxy or a wrong URL, and is %DFS_ERROR_UNAVAILABLE.
 */
DfsError dfs_http_reply_get_code (const DfsHttpReply *self);

/**
 * dfs_http_reply_fail:
 * @remedy: (nullable): as for dfs_fail()
 * @service: who answered, such as "E2B"
 * @message: (nullable): what it said; this is shortened and made printable
 *
 * Sets "SERVICE answered HTTP STATUS: MESSAGE", which carries the reply's Retry-After.
 *
 * Returns: %FALSE
 */
gboolean dfs_http_reply_fail (const DfsHttpReply *self, DfsError code, const char *remedy,
                              const char *service, const char *message, GError **error);

/* Returns: (transfer full): a server's @text, short and on one line, for an error message */
char *dfs_http_quote (const char *text);
