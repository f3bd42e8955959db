#include "network/frame.h"

#include "base/error.h"

enum
{
  ID_AT = 1,
  VALUE_AT = 5,
};

gboolean
dfs_tunnel_fail_protocol (GError **error, const char *what)
{
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Its connections were reset; new ones will work",
                   "The sandbox's end of the tunnel sent %s", what);
}

static guint32
read_number (const guint8 *bytes)
{
  guint32 number;
  memcpy (&number, bytes, sizeof number);
  return GUINT32_FROM_BE (number);
}

static gboolean
take_header (DfsTunnelParser *self, DfsTunnelFrameFunc handle, gpointer data, GError **error)
{
  self->header_size = 0;
  if (self->header[0] < DFS_TUNNEL_DATA || self->header[0] > DFS_TUNNEL_UNLISTEN)
    return dfs_tunnel_fail_protocol (error, "a frame of an unknown type");
  DfsTunnelFrame frame = { self->header[0], read_number (self->header + ID_AT),
                           read_number (self->header + VALUE_AT), NULL };
  if (frame.type != DFS_TUNNEL_DATA)
    return handle (&frame, data, error);
  if (frame.value == 0 || frame.value > DFS_TUNNEL_MAX_DATA_BYTES)
    return dfs_tunnel_fail_protocol (error, "a frame that is empty or too long");
  self->id = frame.id;
  self->payload_left = frame.value;
  return TRUE;
}

gboolean
dfs_tunnel_parse (DfsTunnelParser *self, const guint8 *bytes, gsize size, DfsTunnelFrameFunc handle,
                  gpointer data, GError **error)
{
  for (gsize count; size > 0; bytes += count, size -= count)
    if (self->payload_left > 0)
      {
        count = MIN (size, self->payload_left);
        self->payload_left -= count;
        if (!handle (&(DfsTunnelFrame){ DFS_TUNNEL_DATA, self->id, count, bytes }, data, error))
          return FALSE;
      }
    else
      {
        count = MIN (size, sizeof self->header - self->header_size);
        memcpy (self->header + self->header_size, bytes, count);
        self->header_size += count;
        if (self->header_size == sizeof self->header && !take_header (self, handle, data, error))
          return FALSE;
      }
  return TRUE;
}

void
dfs_tunnel_frame_append (GByteArray *output, const DfsTunnelFrame *frame)
{
  guint8 type = frame->type;
  guint32 numbers[] = { GUINT32_TO_BE (frame->id), GUINT32_TO_BE (frame->value) };
  g_byte_array_append (output, &type, sizeof type);
  g_byte_array_append (output, (const guint8 *) numbers, sizeof numbers);
  if (frame->type == DFS_TUNNEL_DATA)
    g_byte_array_append (output, frame->payload, frame->value);
}
