#include "job/relay/relay.h"

#include <errno.h>

#include "gate/shared-quota.h"
#include "job/private.h"
#include "provider/lib/process/pipes.h"

#include "job/relay/join.sh.h"
#include "job/relay/relay.js.h"
#include "job/relay/relay.pl.h"
#include "job/relay/relay.py.h"

/* The number is the protocol's version. */
#define FOLDER "relay1"
#define GREETING_WAIT DFS_SECONDS (30)

enum
{
  VERSION_DIGITS = 12,
  MAX_STATUS_BYTES = 64,
  CALL_MARGIN = 1024, /* for the text around a request's input */
  MAX_EXCHANGE_BYTES = 1 << 20,
  SMALL_INPUT_BYTES = 1024, /* printf writes it with no process */
  STREAM_BUFFER_BYTES = 512 << 10,
};

static const struct
{
  const char *status;
  const char *extension;
  const char *text;
} programs[] = {
  { "absent python3", "py", relay_py },
  { "absent perl", "pl", relay_pl },
  { "absent node", "cjs", relay_js },
};

/* Names the programs' files, so that a new release never runs an old one. */
static const char *
get_version (void)
{
  static char *version;
  if (g_once_init_enter (&version))
    {
      g_autofree char *all = g_strconcat (relay_py, relay_pl, relay_js, NULL);
      char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, all, -1);
      hash[VERSION_DIGITS] = '\0';
      g_once_init_leave (&version, hash);
    }
  return version;
}

gboolean
dfs_relay_is_polled (const DfsRelaySession *session)
{
  return !dfs_runner_has_streams (session->runner);
}

DfsProvider *
dfs_relay_get_provider (const DfsRelaySession *session)
{
  return session->runner->provider;
}

gsize
dfs_relay_input_room (const DfsRelaySession *session)
{
  gsize room = dfs_remote_body_room (session->runner->remote, join_sh);
  return CLAMP (room, 2 * (gsize) CALL_MARGIN, MAX_EXCHANGE_BYTES) - CALL_MARGIN;
}

gsize
dfs_relay_output_room (const DfsRelaySession *session)
{
  return MIN (dfs_remote_reply_room (session->runner->remote) - MAX_STATUS_BYTES,
              MAX_EXCHANGE_BYTES);
}

static void
append_function (GString *text, const char *function, DfsProbe *probe)
{
  g_autofree char *folder = g_build_filename (probe->scratch, FOLDER, NULL);
  g_string_append (text, function);
  dfs_shell_append (text, folder);
}

static void
append_join (GString *text, const DfsRelaySession *session, DfsProbe *probe, const char *mode,
             const DfsRelayRequest *request)
{
  append_function (text, "dfs_relay_join", probe);
  g_string_append_printf (
      text, " %s %s %s %u %d %d %" G_GUINT64_FORMAT " %zu %" G_GUINT64_FORMAT " %zu %u\n",
      get_version (), mode, session->name, session->epoch, session->preferred, session->guarded,
      request->sent, request->input != NULL ? g_bytes_get_size (request->input) : 0,
      request->received, request->room, request->wait);
}

/* Returns: (transfer full): the reply's first line. @out_rest gets what follows. */
static char *
ask (const DfsRelaySession *session, DfsProbe *probe, DfsCall *call, GBytes **out_rest,
     GCancellable *cancellable, GError **error)
{
  call->script = join_sh;
  call->max_size += MAX_STATUS_BYTES;
  call->delivery.mode = DFS_DELIVERY_PASSIVE;
  g_autoptr (GBytes) reply =
      dfs_shared_quota_take (session->runner->provider, cancellable, error)
          ? dfs_remote_call (session->runner->remote, probe, call, cancellable, error)
          : NULL;
  if (reply == NULL)
    return NULL;
  gsize size;
  const char *text = g_bytes_get_data (reply, &size) ?: "";
  gsize length = strcspn (text, "\n");
  gsize used = MIN (length + 1, size);
  *out_rest = g_bytes_new_from_bytes (reply, used, size - used);
  return g_strndup (text, MIN (length, MAX_STATUS_BYTES));
}

static gboolean
fail_status (const char *status, GError **error)
{
  if (g_str_equal (status, "none"))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Install one there, or use a template with one",
                     "The sandbox has none of python3, perl and node, which the tunnel needs");
  if (g_str_equal (status, "full"))
    return dfs_fail_errno (error, ENOSPC, "The sandbox cannot store the tunnel's relay");
  return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "The tunnel's relay %s",
                   *status == '\0' || g_str_equal (status, "gone") ? "has ended"
                                                                   : "answers nonsense");
}

/* Stores the program that @status asks for. Any other status is a failure. */
static gboolean
store_program (const DfsRelaySession *session, DfsProbe *probe, const char *status,
               GCancellable *cancellable, GError **error)
{
  gsize i = 0;
  while (i < G_N_ELEMENTS (programs) && !g_str_equal (status, programs[i].status))
    i++;
  if (i == G_N_ELEMENTS (programs))
    return fail_status (status, error);
  g_autoptr (GBytes) text = g_bytes_new_static (programs[i].text, strlen (programs[i].text));
  g_autoptr (GString) body = g_string_new (NULL);
  if (!dfs_runner_append_upload (session->runner, probe, body, text,
                                 dfs_remote_body_room (session->runner->remote, join_sh),
                                 cancellable, error))
    return FALSE;
  append_function (body, "dfs_relay_store", probe);
  g_string_append_printf (body, " %s.%s", get_version (), programs[i].extension);
  g_autoptr (GBytes) rest = NULL;
  g_autofree char *stored =
      ask (session, probe, &(DfsCall){ .body = body->str }, &rest, cancellable, error);
  return stored != NULL && (g_str_equal (stored, "ok") || fail_status (stored, error));
}

/* Returns: (transfer full): the relay's status line */
static char *
try_stream (const DfsRelaySession *session, DfsProbe *probe, DfsPipes **out_pipes,
            GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) code = g_string_new (join_sh);
  append_join (code, session, probe, "stream", &(DfsRelayRequest){ 0 });
  g_autoptr (GString) script = g_string_new ("read -r _ || exit; exec 2>/dev/null\n");
  if (dfs_text_is_plain (code->str))
    g_string_append (script, code->str);
  else
    dfs_text_append_packed (script, code->str, FALSE);
  DfsTransport *transport = dfs_remote_get_transport (session->runner->remote);
  *out_pipes = transport->kind->open (transport, script->str, DFS_OPEN_PASSIVE, cancellable, error);
  if (*out_pipes == NULL)
    return NULL;
  DfsWatchdog watchdog = dfs_watchdog_start (GREETING_WAIT, (DfsLiveness){ 0 });
  DfsExchange greeting = {
    "\n", 1, "\n", STREAM_BUFFER_BYTES, MAX_STATUS_BYTES, .watchdog = &watchdog
  };
  g_autoptr (GBytes) line = dfs_pipes_exchange (*out_pipes, &greeting, cancellable, error);
  return line != NULL ? g_strdup (g_bytes_get_data (line, NULL) ?: "") : NULL;
}

DfsPipes *
dfs_relay_open (const DfsRelaySession *session, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe =
      dfs_remote_probe_as (session->runner->remote, DFS_DELIVERY_PASSIVE, cancellable, error);
  for (gboolean stored = FALSE; probe != NULL; stored = TRUE)
    {
      g_autoptr (DfsPipes) pipes = NULL;
      g_autofree char *status = try_stream (session, probe, &pipes, cancellable, error);
      if (g_strcmp0 (status, "ok") == 0)
        return g_steal_pointer (&pipes);
      if (status == NULL
          || !(stored ? fail_status (status, error)
                      : store_program (session, probe, status, cancellable, error)))
        break;
    }
  return NULL;
}

static char *
write_request (const DfsRelaySession *session, DfsProbe *probe, const DfsRelayRequest *request)
{
  static const char *const modes[] = {
    [DFS_RELAY_FIRST] = "first", [DFS_RELAY_NEXT] = "next", [DFS_RELAY_LEAVE] = "leave"
  };
  GString *body = g_string_new (NULL);
  gsize size = 0;
  const void *input = request->input != NULL ? g_bytes_get_data (request->input, &size) : NULL;
  if (size > 0)
    {
      (size <= SMALL_INPUT_BYTES ? dfs_text_append_escaped : dfs_text_append_printer) (body, input,
                                                                                       size);
      g_string_append (body, " | ");
    }
  append_join (body, session, probe, modes[request->step], request);
  return g_string_free (body, FALSE);
}

GBytes *
dfs_relay_exchange (const DfsRelaySession *session, const DfsRelayRequest *request,
                    GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe =
      dfs_remote_probe_as (session->runner->remote, DFS_DELIVERY_PASSIVE, cancellable, error);
  if (probe == NULL)
    return NULL;
  g_autofree char *body = write_request (session, probe, request);
  for (gboolean may_store = request->step == DFS_RELAY_FIRST;; may_store = FALSE)
    {
      DfsCall call = { .body = body,
                       .max_size = request->room,
                       .delivery.duration = request->wait };
      g_autoptr (GBytes) output = NULL;
      g_autofree char *status = ask (session, probe, &call, &output, cancellable, error);
      if (g_strcmp0 (status, "ok") == 0)
        return g_steal_pointer (&output);
      if (status == NULL
          || !(may_store ? store_program (session, probe, status, cancellable, error)
                         : fail_status (status, error)))
        return NULL;
    }
}
