#include "shell/transport/stream.h"

#include <errno.h>

#include "base/wait.h"
#include "provider/lib/process/script.h"
#include "shell/codec.h"
#include "shell/transport/shells.h"

#include "shell/transport/beside.sh.h"
#include "shell/transport/put.sh.h"
#include "shell/transport/reader.sh.h"
#include "shell/transport/serve.sh.h"

enum
{
  MARK_DIGITS = 32,
  PIECE_BYTES = 16 << 20,
  MAX_INLINE_BYTES = 24 << 10, /* escaped, it fits in an argument even where printf is a program */
  MAX_NOISE_BYTES = 1 << 20,
  MAX_MESSAGE_BYTES = 16384,
};

typedef struct
{
  DfsTransport parent;
  char *token;
  DfsShells *shells;
} Stream;

typedef struct
{
  Stream *stream;
  DfsDelivery *delivery;
  const char *code; /* defines and sets what @command needs, and prints nothing */
  const char *command;
  GBytes *input; /* nullable: the command's stdin; then any output means that it failed */
  gsize expected_size;
  gsize max_size;
  gboolean exact_head;
} Request;

/* In braces, text that is cut short anywhere is a syntax error, and none of it runs. */
static char *
frame_request (const Request *request, const char *begin, const char *end)
{
  /* A command that failed has left some input unread. */
  const char *ending = request->input != NULL ? "[ $dfs_status = 0 ] || cat >/dev/null" : ":";
  g_autofree char *text = g_strdup_printf (
      "{\nprintf %%s %s\nexec 2>/dev/null\ndfs_end_mark=%s\n%s\n%s\ndfs_status=$?\n"
      "printf %%s $dfs_end_mark\n%s\nexit 0\n}",
      begin, end, request->code, request->command, ending);
  return g_strdup_printf ("%s %zu\n%s", request->stream->token, strlen (text), text);
}

/* Returns what follows @mark. Takes ownership of @output, which may be %NULL. */
static GBytes *
after_mark (GBytes *output, const char *mark, GError **error)
{
  g_autoptr (GBytes) whole = output;
  if (whole == NULL)
    return NULL;
  gsize size;
  const char *text = g_bytes_get_data (whole, &size);
  const char *found = memmem (text, size, mark, MARK_DIGITS);
  if (found != NULL)
    return g_bytes_new_with_free_func (found + MARK_DIGITS, text + size - found - MARK_DIGITS,
                                       (GDestroyNotify) g_bytes_unref, g_bytes_ref (whole));
  dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A reply has no start");
  return NULL;
}

/* BusyBox's head reads past the text, so there the input waits a round trip for the first mark. */
static GBytes *
exchange (const Request *request, DfsPipes *shell, DfsWatchdog *watchdog, GCancellable *cancellable,
          GError **error)
{
  DfsStats *stats = &request->stream->parent.provider->stats;
  g_autofree char *begin = dfs_random_id (MARK_DIGITS);
  g_autofree char *end = dfs_random_id (MARK_DIGITS);
  g_autofree char *text = frame_request (request, begin, end);
  DfsExchange first = { text, strlen (text), begin, 0, MAX_NOISE_BYTES, .watchdog = watchdog };
  DfsExchange second = {
    NULL, 0, end, request->expected_size, request->max_size, .watchdog = watchdog
  };
  if (request->input != NULL)
    second.input = g_bytes_get_data (request->input, &second.input_size);
  if (request->exact_head)
    first.until = NULL;

  stats->requests++;
  stats->bytes_sent += (gint64) (first.input_size + second.input_size);
  g_autoptr (GBytes) noise = dfs_pipes_exchange (shell, &first, cancellable, error);
  GBytes *reply = noise != NULL ? dfs_pipes_exchange (shell, &second, cancellable, error) : NULL;
  if (request->exact_head)
    reply = after_mark (reply, begin, error);
  stats->bytes_received += reply != NULL ? (gint64) g_bytes_get_size (reply) : 0;
  return reply;
}

static gboolean
admit (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return provider->adapter->admit == NULL
         || provider->adapter->admit (provider, id, cancellable, error);
}

static GBytes *
carry (const char *id, const DfsExecRequest *limits, gpointer data, GCancellable *cancellable,
       GError **error)
{
  const Request *request = data;
  DfsShells *shells = request->stream->shells;
  DfsProvider *provider = request->stream->parent.provider;
  DfsPipes *shell =
      admit (provider, id, cancellable, error)
          ? dfs_shells_take (shells, id, request->delivery, limits->silence, cancellable, error)
          : NULL;
  if (shell == NULL)
    return NULL;

  gint64 started = dfs_monotonic_time ();
  DfsWatchdog watchdog = dfs_watchdog_start (limits->silence, limits->liveness);
  g_autoptr (GError) failure = NULL;
  GBytes *reply = exchange (request, shell, &watchdog, cancellable, &failure);
  gsize size = reply != NULL ? g_bytes_get_size (reply) : 0;
  g_debug ("%s: a call %s with %zu bytes after %" G_GINT64_FORMAT " ms", provider->config->name,
           reply != NULL ? "ended" : "failed", size, (dfs_monotonic_time () - started) / 1000);
  dfs_shells_give_back (shells, id, shell, request->delivery,
                        reply != NULL && (request->input == NULL || size == 0));

  /* If one stream broke or hung, the idle ones probably have too. Opening a new one reports why. */
  if (dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN))
    dfs_shells_close_idle (shells);
  if (dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG))
    dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A reply exceeds its limit of %zu bytes",
              request->max_size);
  else if (reply == NULL)
    dfs_propagate (error, &failure);
  return reply;
}

static GBytes *
unpack_reply (GBytes *reply, DfsCompression format, gsize max_size, GError **error)
{
  gboolean too_long;
  GByteArray *data = dfs_decompress (format, g_bytes_get_data (reply, NULL),
                                     g_bytes_get_size (reply), max_size, &too_long);
  if (too_long)
    dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A reply exceeds its limit of %zu bytes", max_size);
  else if (data == NULL)
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "A reply fails its checksum");
  if (data == NULL)
    return NULL;
  gsize size = data->len;
  return g_bytes_new_take (
      g_byte_array_free (g_byte_array_append (data, (const guint8 *) "", 1), FALSE), size);
}

static char *
write_parent_command (Stream *self)
{
  g_autofree char *reader = g_shell_quote (reader_sh);
  return g_strdup_printf ("%sdfs_prepare_to_serve %s %s \"$2\"; dfs_main", beside_sh, self->token,
                          reader);
}

static GBytes *
attempt_call (DfsTransport *self, const DfsAttempt *attempt, GError **error)
{
  DfsCall *call = attempt->call;
  g_autofree char *prelude = attempt->probe != NULL
                                 ? dfs_transport_take_prelude (self, attempt->probe)
                                 : g_strdup ("cd \"$2\" || mkdir -p \"$2\"; cd \"$2\" || exit");
  g_autofree char *code = g_strdup_printf ("dfs_mark=%s\n%s\n%sdfs_main() {\n:\n%s\n}",
                                           attempt->mark, prelude, call->script ?: "", call->body);
  /* cat drains the output even after the stream has broken, so that SIGPIPE never stops a change
   * halfway. Only cat gets DFS_CALL, since a job would inherit the variable and outlive the call.
   */
  const char *command =
      call->expected_size >= DFS_LONG_REPLY_BYTES
          ? "(export DFS_CALL=\"$dfs_mark\"; dfs_main) </dev/null"
          : "(dfs_main) </dev/null | { DFS_CALL=$dfs_mark cat || cat >/dev/null; }";
  gboolean compressed = attempt->compression != DFS_COMPRESSION_NONE;
  g_autofree char *packing =
      g_strdup_printf ("(dfs_main) </dev/null | { DFS_CALL=$dfs_mark %s || cat >/dev/null; }",
                       dfs_compression_get_command (attempt->compression));
  if (compressed)
    command = packing;
  if (attempt->probe == NULL)
    command = "(dfs_require; dfs_main) </dev/null";
  g_autofree char *parent = call->leaves_child ? write_parent_command ((Stream *) self) : NULL;

  Request request = { (Stream *) self,     &call->delivery, code, parent ?: command, NULL,
                      call->expected_size, call->max_size,  FALSE };
  /* Compression adds a little to what it cannot shrink. */
  if (compressed)
    request.max_size += request.max_size / 512 + 64;
  g_autoptr (GBytes) reply =
      dfs_gate_carry (self->gate, carry, &request, &call->delivery, attempt->cancellable, error);
  if (reply != NULL && compressed)
    {
      call->packed_size = g_bytes_get_size (reply);
      return unpack_reply (reply, attempt->compression, call->max_size, error);
    }
  g_autofree char *missing = g_strconcat ("\n", attempt->mark, " missing ", NULL);
  if (reply == NULL || attempt->probe != NULL
      || !g_str_has_prefix (g_bytes_get_data (reply, NULL), missing))
    return g_steal_pointer (&reply);
  dfs_transport_fail_missing ((const char *) g_bytes_get_data (reply, NULL) + strlen (missing),
                              error);
  return NULL;
}

/* A failure with no errno in its text means that the input ended early, so the gate retries. */
static GBytes *
carry_piece (const char *id, const DfsExecRequest *limits, gpointer data, GCancellable *cancellable,
             GError **error)
{
  g_autoptr (GBytes) reply = carry (id, limits, data, cancellable, error);
  if (reply == NULL || g_bytes_get_size (reply) == 0)
    return g_steal_pointer (&reply);
  const char *message = g_bytes_get_data (reply, NULL);
  int number = dfs_errno_from_text (message, ENOENT);
  if (number != ENOENT)
    dfs_fail_errno (error, number, "Writing to the sandbox's scratch space");
  else
    dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "An upload %.200s", message);
  return NULL;
}

static gboolean
put (DfsTransport *self, DfsPiece *piece, GCancellable *cancellable, GError **error)
{
  g_autofree char *prelude = dfs_transport_take_prelude (self, piece->probe);
  g_autofree char *code = g_strdup_printf ("%s\n%s", prelude, put_sh);
  g_autofree char *command = g_strdup_printf (
      "dfs_printed=$(dfs_put %" G_GUINT64_FORMAT " \"$dfs_scratch/%s.0\" %" G_GUINT64_FORMAT
      " %zu %s 2>&1) || ! printf 'failed: %%.2000s' \"$dfs_printed\"",
      piece->any_order ? 0 : piece->offset, piece->name, piece->offset,
      g_bytes_get_size (piece->data),
      (piece->probe->tools & DFS_TOOL_DD_BYTES) != 0 ? "bytes" : "");
  Request request = { (Stream *) self,
                      &piece->delivery,
                      code,
                      command,
                      piece->data,
                      0,
                      MAX_MESSAGE_BYTES,
                      (piece->probe->tools & DFS_TOOL_EXACT_HEAD) != 0 };
  g_autoptr (GBytes) reply =
      dfs_gate_carry (self->gate, carry_piece, &request, &piece->delivery, cancellable, error);
  return reply != NULL;
}

static gboolean
append_data (GString *text, const void *data, gsize size, gsize room)
{
  if (size > MIN (room / 4, MAX_INLINE_BYTES))
    return FALSE;
  dfs_text_append_escaped (text, data, size);
  return TRUE;
}

static gsize
reply_room (DfsTransport *self)
{
  return self->provider->reply_bytes;
}

static gsize
body_room (DfsTransport *self, const char *script G_GNUC_UNUSED)
{
  return self->provider->command_bytes;
}

static gsize
piece_room (DfsTransport *self G_GNUC_UNUSED, DfsProbe *probe G_GNUC_UNUSED)
{
  return PIECE_BYTES;
}

static void
keep_open (DfsTransport *self, gboolean keep)
{
  dfs_shells_keep_open (((Stream *) self)->shells, keep);
}

typedef struct
{
  DfsProvider *provider;
  const char *script;
  gboolean terminal;
  DfsPipes *pipes;
} Opening;

static GBytes *
carry_opening (const char *id, const DfsExecRequest *limits, gpointer data,
               GCancellable *cancellable, GError **error)
{
  Opening *self = data;
  if (!admit (self->provider, id, cancellable, error))
    return NULL;
  self->provider->stats.requests++;
  self->pipes = (self->terminal ? dfs_script_open_terminal : dfs_script_open) (
      self->provider, id, self->script, limits->silence, cancellable, error);
  return self->pipes != NULL ? g_bytes_new (NULL, 0) : NULL;
}

static DfsPipes *
open_stream (DfsTransport *self, const char *script, DfsOpenFlags flags, GCancellable *cancellable,
             GError **error)
{
  Opening opening = { self->provider, script, (flags & DFS_OPEN_TERMINAL) != 0, NULL };
  DfsDelivery delivery = { .mode = (flags & DFS_OPEN_PASSIVE) != 0 ? DFS_DELIVERY_PASSIVE
                                                                   : DFS_DELIVERY_ACTIVE,
                           .priority = DFS_PRIORITY_INTERACTIVE };
  g_bytes_unref (
      dfs_gate_carry (self->gate, carry_opening, &opening, &delivery, cancellable, error));
  return opening.pipes;
}

static void
finalize (DfsTransport *transport)
{
  Stream *self = (Stream *) transport;
  dfs_shells_free (self->shells);
  g_free (self->token);
}

DfsTransport *
dfs_stream_transport_new (DfsGate *gate)
{
  static const DfsTransportKind kind = {
    .exact = TRUE,
    .call = attempt_call,
    .put = put,
    .append_data = append_data,
    .reply_room = reply_room,
    .body_room = body_room,
    .piece_room = piece_room,
    .keep_open = keep_open,
    .open = open_stream,
    .finalize = finalize,
  };
  Stream *self = dfs_transport_new (&kind, sizeof (Stream), gate);
  self->token = dfs_random_id (MARK_DIGITS);
  g_autofree char *reader = g_shell_quote (reader_sh);
  g_autofree char *script = g_strdup_printf ("%sdfs_serve %s %s", serve_sh, self->token, reader);
  self->shells = dfs_shells_new (self->parent.provider, script);
  return &self->parent;
}
