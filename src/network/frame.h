/* The frames of the tunnel. Each has a type, an id and a value, and only DATA has a payload.
 * doc/formats.md describes them. */
#pragma once

#include <glib.h>

typedef enum
{
  DFS_TUNNEL_DATA = 1, /* the value is the payload's size */
  DFS_TUNNEL_OPEN,     /* the value is a port in the sandbox */
  DFS_TUNNEL_END,      /* a half-close */
  DFS_TUNNEL_RESET,    /* with the id 0, the port in the value has refused another user */
  DFS_TUNNEL_CREDIT,   /* more bytes may be sent or, with the id 0, more connections opened */
  DFS_TUNNEL_LISTEN,   /* the id is a port. The answer's value is the port, or an error */
  DFS_TUNNEL_UNLISTEN, /* likewise */
} DfsTunnelFrameType;

enum
{
  DFS_TUNNEL_HEADER_BYTES = 9,
  DFS_TUNNEL_MAX_DATA_BYTES = 256 << 10,
  DFS_TUNNEL_REFUSED = 1,      /* in a RESET: nothing listens on the port */
  DFS_TUNNEL_FAILED = 1 << 16, /* in a LISTEN: added to an errno */
};

typedef struct
{
  DfsTunnelFrameType type;
  guint32 id;
  guint32 value;
  const guint8 *payload; /* of DATA, whose payload is passed on in pieces as it arrives */
} DfsTunnelFrame;

/* Starts zeroed. */
typedef struct
{
  guint8 header[DFS_TUNNEL_HEADER_BYTES];
  gsize header_size;
  guint32 id;
  gsize payload_left;
} DfsTunnelParser;

typedef gboolean (*DfsTunnelFrameFunc) (const DfsTunnelFrame *frame, gpointer data, GError **error);

/* Takes bytes that are cut anywhere. After a failure the parser is of no further use. */
gboolean dfs_tunnel_parse (DfsTunnelParser *self, const guint8 *bytes, gsize size,
                           DfsTunnelFrameFunc handle, gpointer data, GError **error);
void dfs_tunnel_frame_append (GByteArray *output, const DfsTunnelFrame *frame);

/* Says that the sandbox has broken the protocol, and returns %FALSE. */
gboolean dfs_tunnel_fail_protocol (GError **error, const char *what);
