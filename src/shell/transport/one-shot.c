#include "shell/transport/one-shot.h"

#include <errno.h>

#include "base/wait.h"
#include "shell/codec.h"
#include "shell/transport/frame.h"

#include "shell/transport/frame.sh.h"

enum
{
  MIN_TEXT_ROOM = 8192,
  REPLY_MARGIN = 2048,   /* for the header, and a start-up file's noise */
  COMMAND_MARGIN = 2048, /* for what append_prelude() adds */
  DOWNLOAD_FROM_BYTES = 512 * 1024,
  CUT_MEMORY_SECONDS = 60,
  NATIVE_PIECE_BYTES = 1024 * 1024,
  PIECE_MARGIN = 256,
};

typedef struct
{
  DfsTransport parent;
  gsize cut_room; /* how many bytes arrived when a reply was last cut */
  gint64 cut_until;
} OneShot;

static gsize
text_room (DfsTransport *transport)
{
  OneShot *self = (OneShot *) transport;
  DFS_LOCK (&transport->lock);
  gsize room =
      dfs_monotonic_time () < self->cut_until ? self->cut_room : transport->provider->reply_bytes;
  return MAX (room, 2 * (gsize) REPLY_MARGIN) - REPLY_MARGIN;
}

static void
note_cut (DfsTransport *transport, gsize got_through)
{
  OneShot *self = (OneShot *) transport;
  if (got_through < MIN_TEXT_ROOM)
    return;
  DFS_LOCK (&transport->lock);
  self->cut_room = MIN (got_through, transport->provider->reply_bytes);
  self->cut_until = dfs_monotonic_time () + DFS_SECONDS (CUT_MEMORY_SECONDS);
}

static gsize
reply_room (DfsTransport *self)
{
  /* Compression adds a little to what it cannot shrink. */
  gsize room = text_room (self) / 4 * 3;
  return room - room / 512 - 64;
}

static gsize
body_room (DfsTransport *self, const char *script)
{
  gsize fixed = sizeof frame_sh + strlen (script) + COMMAND_MARGIN;
  gsize room = (MAX (self->provider->command_bytes, fixed) - fixed) / 4 * 3;
  return room - room / 512;
}

static void
append_code (GString *command, const char *code)
{
  if (dfs_text_is_plain (code))
    g_string_append (command, code);
  else
    dfs_text_append_packed (command, code, FALSE);
  g_string_append_c (command, '\n');
}

static void
append_prelude (DfsTransport *self, const DfsAttempt *attempt, GString *command)
{
  g_string_append_printf (command, "%sdfs_mark=%s\n", frame_sh, attempt->mark);
  if (attempt->probe == NULL)
    return;
  g_autofree char *code = dfs_transport_take_prelude (self, attempt->probe);
  append_code (command, code);
}

static char *
build_command (DfsTransport *self, const DfsAttempt *attempt, GError **error)
{
  DfsProvider *provider = self->provider;
  const DfsCall *call = attempt->call;
  const char *reply = call->expected_size >= DFS_LONG_REPLY_BYTES ? "dfs_reply_long" : "dfs_reply";
  if ((provider->capabilities & DFS_CAN_TRANSFER) != 0
      && call->expected_size >= DOWNLOAD_FROM_BYTES)
    reply = "dfs_reply_by_file";
  g_autofree char *ending =
      attempt->compression != DFS_COMPRESSION_NONE
          ? g_strdup_printf ("\n}\ndfs_pack() { dfs_raw | %s; }\n%s dfs_pack %zu\n",
                             dfs_compression_get_command (attempt->compression), reply,
                             text_room (self))
          : g_strdup_printf ("\n}\n%s%s dfs_raw %zu\n",
                             attempt->probe == NULL ? "dfs_require\n" : "", reply,
                             text_room (self));

  g_autoptr (GString) command = g_string_new (NULL);
  append_prelude (self, attempt, command);
  g_string_append (command, call->script != NULL ? call->script : "");
  g_string_append (command, "dfs_main() {\n:\n");
  if (command->len + strlen (call->body) + strlen (ending) <= provider->command_bytes
      && dfs_text_is_plain (call->body))
    g_string_append (command, call->body);
  else
    dfs_text_append_packed (command, call->body,
                            attempt->probe != NULL && !call->checks_probe
                                && (attempt->probe->tools & DFS_TOOL_GZIP) != 0);
  g_string_append (command, ending);

  if (command->len > provider->command_bytes)
    {
      dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Raise the pool's maxCommandBytes",
                "A command of %zu bytes exceeds the limit of %zu", command->len,
                provider->command_bytes);
      return NULL;
    }
  return g_string_free (g_steal_pointer (&command), FALSE);
}

static GBytes *
run (DfsTransport *self, const DfsAttempt *attempt, const char *command, GError **error)
{
  g_autoptr (GError) failure = NULL;
  GBytes *output =
      dfs_gate_exec (self->gate, command, attempt->probe == NULL || attempt->call->checks_probe,
                     &attempt->call->delivery, attempt->cancellable, &failure);
  if (dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG))
    note_cut (self, text_room (self) / 2);
  if (output == NULL)
    dfs_propagate (error, &failure);
  return output;
}

static gboolean
fail_cut (DfsTransport *self, GBytes *output, GError **error)
{
  note_cut (self, g_bytes_get_size (output));
  gsize size;
  const char *data = g_bytes_get_data (output, &size);
  return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL,
                   "A reply is cut or garbled; it starts \"%.*s\"", (int) MIN (size, 100),
                   size > 0 ? data : "");
}

static GBytes *
fetch_pages (DfsTransport *self, const DfsAttempt *attempt, const char *path, gsize length,
             GError **error)
{
  g_autoptr (GByteArray) text = g_byte_array_new ();
  while (text->len < length)
    {
      gsize wanted = MIN (length - text->len, text_room (self));
      g_autoptr (GString) code = g_string_new (NULL);
      g_string_printf (code, "printf '\\n%s ';tail -c +%u", attempt->mark, text->len + 1);
      dfs_shell_append (code, path);
      g_string_append_printf (code, "|head -c %zu", wanted);
      g_autoptr (GString) command = g_string_new (NULL);
      dfs_text_append_packed (command, code->str, FALSE);

      g_autoptr (GBytes) output = run (self, attempt, command->str, error);
      if (output == NULL)
        return NULL;
      gsize size;
      const char *page = dfs_frame_find (output, attempt->mark, &size);
      if (page == NULL || size < wanted)
        {
          fail_cut (self, output, error);
          return NULL;
        }
      g_byte_array_append (text, (const guint8 *) page, wanted);
      dfs_retry_note_progress (attempt->call->delivery.retry, 1 + text->len);
    }
  return g_byte_array_free_to_bytes (g_steal_pointer (&text));
}

/* Fetches a reply that waits in a scratch file. */
static GBytes *
fetch_content (DfsTransport *self, const DfsAttempt *attempt, const DfsFrame *frame, GError **error)
{
  if (frame->kind == DFS_FRAME_FULL)
    {
      dfs_fail_errno (error, ENOSPC, "A long reply does not fit in the sandbox's scratch space");
      return NULL;
    }
  gboolean by_file = frame->kind == DFS_FRAME_FILE;
  if (attempt->probe == NULL || frame->length / 3 * 2 > attempt->call->max_size + REPLY_MARGIN
      || (by_file && (self->provider->capabilities & DFS_CAN_TRANSFER) == 0))
    {
      dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A reply exceeds its limit of %zu bytes",
                attempt->call->max_size);
      return NULL;
    }

  dfs_retry_note_progress (attempt->call->delivery.retry, 1); /* the header is the first part */
  g_autofree char *path =
      g_strdup_printf ("%s/r.%s.%u", attempt->probe->scratch, attempt->mark, frame->pid);
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) content =
      by_file ? dfs_gate_download (self->gate, path, frame->length, &attempt->call->delivery,
                                   attempt->cancellable, &failure)
              : fetch_pages (self, attempt, path, frame->length, &failure);
  dfs_transport_remove_later (self, path);

  if (content != NULL && g_bytes_get_size (content) == frame->length)
    return g_steal_pointer (&content);
  if (failure == NULL || failure->domain == DFS_ERRNO)
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A reply was lost from the scratch space%s%s",
              failure != NULL ? ": " : "", failure != NULL ? failure->message : "");
  else
    dfs_propagate (error, &failure);
  return NULL;
}

static gboolean
fail_unframed (DfsTransport *self, const DfsAttempt *attempt, GBytes *output, GError **error)
{
  static const char missing[] = "missing ";
  gsize size;
  const char *line = dfs_frame_find (output, attempt->mark, &size);
  g_autofree char *text = line != NULL ? g_strndup (line, MIN (size, 200)) : NULL;
  if (text == NULL || !g_str_has_prefix (text, missing))
    return fail_cut (self, output, error);
  dfs_transport_fail_missing (text + strlen (missing), error);
  return FALSE;
}

static GBytes *
attempt_call (DfsTransport *self, const DfsAttempt *attempt, GError **error)
{
  g_autofree char *command = build_command (self, attempt, error);
  g_autoptr (GBytes) output = command != NULL ? run (self, attempt, command, error) : NULL;
  if (output == NULL)
    return NULL;

  DfsFrame frame;
  if (!dfs_frame_parse (output, attempt->mark, &frame))
    {
      fail_unframed (self, attempt, output, error);
      return NULL;
    }
  g_autoptr (GBytes) content = NULL;
  if (!dfs_frame_holds_text (&frame))
    {
      content = fetch_content (self, attempt, &frame, error);
      if (content == NULL)
        return NULL;
      frame.text = g_bytes_get_data (content, NULL);
    }
  if (attempt->compression != DFS_COMPRESSION_NONE)
    attempt->call->packed_size = frame.kind == DFS_FRAME_FILE ? frame.length : frame.length / 4 * 3;
  return dfs_frame_decode (&frame, frame.text, attempt->mark, attempt->compression,
                           attempt->call->max_size, error);
}

/* Returns: (transfer full): the start of a piece's command */
static GString *
begin_piece (DfsProbe *probe)
{
  g_autoptr (GString) code = g_string_new ("set --");
  dfs_shell_append (code, probe->scratch);
  GString *command = g_string_new ("export LC_ALL=C\n");
  append_code (command, code->str);
  return g_string_append (command, "umask 77;[ -d \"$1\" ]||mkdir -p \"$1\";TMPDIR=$1\n");
}

static gsize
piece_room (DfsTransport *self, DfsProbe *probe)
{
  if ((self->provider->capabilities & DFS_CAN_TRANSFER) != 0)
    return NATIVE_PIECE_BYTES;
  g_autoptr (GString) start = begin_piece (probe);
  gsize fixed = start->len + PIECE_MARGIN;
  gsize room = MAX (self->provider->command_bytes, 2 * fixed) - fixed;
  return (probe->tools & DFS_TOOL_Z85) != 0 ? room / 5 * 4 : room / 4 * 3;
}

static gboolean
send_by_command (DfsTransport *self, DfsPiece *piece, const char *file, GCancellable *cancellable,
                 GError **error)
{
  g_autoptr (GString) command = begin_piece (piece->probe);
  /* In braces, a command that is cut short does not run. */
  g_string_append (command, "{ { ");
  dfs_text_append_long_printer (command, g_bytes_get_data (piece->data, NULL),
                                g_bytes_get_size (piece->data),
                                (piece->probe->tools & DFS_TOOL_Z85) != 0);
  g_string_append_printf (command, "} >\"$1/%s\";} 2>&1&&printf '\\n%s done'", file, piece->name);

  DfsRetry retry = dfs_retry_begin_command (self->provider);
  DfsDelivery delivery = piece->delivery;
  delivery.retry = &retry;
  do
    {
      g_autoptr (GBytes) output =
          dfs_gate_exec (self->gate, command->str, FALSE, &delivery, cancellable, error);
      piece->delivery.uncertain = delivery.uncertain;
      if (output == NULL)
        return FALSE;
      gsize size;
      if (dfs_frame_find (output, piece->name, &size) != NULL)
        return TRUE;

      const char *start = g_bytes_get_data (output, &size);
      g_autofree char *text = g_strndup (size > 0 ? start : "", MIN (size, 4096));
      int number = dfs_errno_from_text (text, ENOENT);
      /* If the scratch directory has just been deleted, the next attempt creates it again. */
      if (number != ENOENT)
        return dfs_fail_errno (error, number, "Writing to the sandbox's scratch space %s",
                               piece->probe->scratch);
    }
  while (dfs_retry_after_bad_reply (&retry, "The sandbox does not confirm an upload", cancellable,
                                    error));
  return FALSE;
}

static gboolean
put (DfsTransport *self, DfsPiece *piece, GCancellable *cancellable, GError **error)
{
  g_autofree char *file = g_strdup_printf ("%s.%08u", piece->name, piece->number);
  if ((self->provider->capabilities & DFS_CAN_TRANSFER) == 0)
    return send_by_command (self, piece, file, cancellable, error);
  g_autofree char *path = g_build_filename (piece->probe->scratch, file, NULL);
  return dfs_gate_upload (self->gate, path, piece->data, &piece->delivery, cancellable, error);
}

static gboolean
append_data (GString *text, const void *data, gsize size, gsize room)
{
  if (size / 3 * 4 > room)
    return FALSE;
  dfs_text_append_printer (text, data, size);
  return TRUE;
}

DfsTransport *
dfs_one_shot_transport_new (DfsGate *gate)
{
  static const DfsTransportKind kind = {
    .call = attempt_call,
    .put = put,
    .append_data = append_data,
    .reply_room = reply_room,
    .body_room = body_room,
    .piece_room = piece_room,
  };
  return dfs_transport_new (&kind, sizeof (OneShot), gate);
}
