/* A link over one call, for a short run that may be repeated. Unlike a job, it leaves no spool that
 * a further request must remove. */
#include "cli/transfer/link.h"

typedef struct
{
  DfsLink parent;
  GBytes *output; /* NULL once it has been received */
} CallLink;

/* The input went with the call. */
static gboolean
link_send (DfsLink *link G_GNUC_UNUSED, const void *bytes G_GNUC_UNUSED, gsize size G_GNUC_UNUSED,
           GCancellable *cancellable G_GNUC_UNUSED)
{
  return TRUE;
}

static void
link_end_input (DfsLink *link G_GNUC_UNUSED, GCancellable *cancellable G_GNUC_UNUSED)
{
}

static GBytes *
link_receive (DfsLink *link, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  CallLink *self = (CallLink *) link;
  if (self->output == NULL)
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "The transfer's script ended early");
  return g_steal_pointer (&self->output);
}

static void
link_close (DfsLink *link, gboolean ended G_GNUC_UNUSED)
{
  g_autofree CallLink *self = (CallLink *) link;
  g_bytes_unref (self->output);
}

DfsLink *
dfs_call_link_open (DfsRemote *remote, DfsProbe *probe, const char *script, GBytes *input,
                    GCancellable *cancellable, GError **error)
{
  gsize room = dfs_remote_reply_room (remote);
  g_autoptr (GString) body = g_string_new (NULL);
  dfs_text_append_printer (body, g_bytes_get_data (input, NULL), g_bytes_get_size (input));
  g_string_append_printf (body, " | {\n%s\n} | head -c %zu", script, room);
  if (body->len > dfs_remote_body_room (remote, ""))
    return NULL;
  DfsCall call = { .body = body->str, .compress = TRUE, .max_size = room };
  g_autoptr (GBytes) output = dfs_remote_call (remote, probe, &call, cancellable, error);
  if (output == NULL || g_bytes_get_size (output) == room || g_bytes_get_size (output) == 0)
    return NULL;
  CallLink *self = g_new (CallLink, 1);
  *self = (CallLink){ { link_send, link_end_input, link_receive, link_close },
                      g_steal_pointer (&output) };
  return &self->parent;
}
