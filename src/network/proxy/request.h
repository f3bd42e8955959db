/* The parser of one HTTP request from a sandbox. It does no I/O, and refuses any request that two
 * servers could read differently. */
#pragma once

#include <http_parser.h>

#include "network/proxy/headers.h"

enum
{
  DFS_REQUEST_MAX_HEAD_BYTES = 64 * 1024,
  DFS_REQUEST_MAX_HEADERS = 200,
};

typedef struct
{
  gboolean has_head; /* the members up to the body are valid only once this is set */
  const char *method;
  GString *target;
  GPtrArray *headers;
  gboolean has_body;
  gint64 body_length; /* -1 if it is chunked */
  gboolean is_http_1_0;
  gboolean keep_alive;

  GByteArray *body; /* decoded bytes, which the reader removes */
  gboolean is_complete;

  /* Private. */
  http_parser parser;
  gsize head_bytes;
  gboolean is_in_name;
} DfsRequest;

DfsRequest *dfs_request_new (void);
void dfs_request_free (DfsRequest *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRequest, dfs_request_free)

/* Returns how many of @size bytes belong to this request, or -1 with %DFS_ERROR_PROTOCOL. */
gssize dfs_request_feed (DfsRequest *self, const guint8 *bytes, gsize size, GError **error);
