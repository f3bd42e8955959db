#include "shell/remote.h"

#include <errno.h>

#include "base/wait.h"
#include "shell/codec.h"
#include "shell/frame.h"
#include "shell/probe.h"

#include "shell/frame.sh.h"
#include "shell/probe.sh.h"

enum
{
  MARK_DIGITS = 16,
  MAX_ATTEMPTS = 5,
  MIN_TEXT_ROOM = 8192,
  REPLY_MARGIN = 2048,   /* for the header, and a start-up file's noise */
  COMMAND_MARGIN = 2048, /* for what append_prelude() adds */
  GARBAGE_BYTES = 1024,
  LONG_FROM_BYTES = 128 * 1024,
  DOWNLOAD_FROM_BYTES = 512 * 1024,
  CUT_MEMORY_SECONDS = 60,
  MAX_PROBE_BYTES = 65536,
};

struct DfsRemote
{
  DfsGate *gate;
  DfsProvider *provider;
  char *root;

  GMutex lock; /* guards the rest */
  GCond probed;
  DfsProbe *probe;
  gboolean probe_expired;
  gboolean probing;
  gsize cut_room; /* what got through when a reply was last cut */
  gint64 cut_until;
  GQueue garbage; /* of prefixes */
};

/* One attempt at a call. */
typedef struct
{
  DfsRemote *remote;
  DfsProbe *probe; /* NULL for the probe itself */
  DfsCall *call;
  const char *mark;
  gboolean gzip;
  GCancellable *cancellable;
} Attempt;

DfsRemote *
dfs_remote_new (DfsGate *gate, const char *root)
{
  DfsRemote *self = g_atomic_rc_box_new0 (DfsRemote);
  self->gate = dfs_gate_ref (gate);
  self->provider = dfs_gate_get_provider (gate);
  self->root = g_strdup (root ?: self->provider->config->root ?: ".");
  g_mutex_init (&self->lock);
  g_cond_init (&self->probed);
  return self;
}

DfsRemote *
dfs_remote_ref (DfsRemote *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
remote_clear (gpointer data)
{
  DfsRemote *self = data;
  dfs_gate_unref (self->gate);
  g_free (self->root);
  g_clear_pointer (&self->probe, dfs_probe_unref);
  g_queue_clear_full (&self->garbage, g_free);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->probed);
}

void
dfs_remote_unref (DfsRemote *self)
{
  g_atomic_rc_box_release_full (self, remote_clear);
}

DfsGate *
dfs_remote_get_gate (DfsRemote *self)
{
  return self->gate;
}

static gsize
text_room (DfsRemote *self)
{
  DFS_LOCK (&self->lock);
  gsize room =
      g_get_monotonic_time () < self->cut_until ? self->cut_room : self->provider->reply_bytes;
  return MAX (room, 2 * (gsize) REPLY_MARGIN) - REPLY_MARGIN;
}

static void
note_cut (DfsRemote *self, gsize got_through)
{
  if (got_through < MIN_TEXT_ROOM)
    return;
  DFS_LOCK (&self->lock);
  self->cut_room = MIN (got_through, self->provider->reply_bytes);
  self->cut_until = g_get_monotonic_time () + DFS_SECONDS (CUT_MEMORY_SECONDS);
}

gsize
dfs_remote_reply_room (DfsRemote *self)
{
  /* gzip adds a little to what it cannot shrink. */
  gsize room = text_room (self) / 4 * 3;
  return room - room / 512 - 64;
}

gsize
dfs_remote_body_room (DfsRemote *self, const char *script)
{
  gsize fixed = sizeof frame_sh + strlen (script) + COMMAND_MARGIN;
  gsize room = (MAX (self->provider->command_bytes, fixed) - fixed) / 4 * 3;
  return room - room / 512;
}

gboolean
dfs_remote_compresses (DfsRemote *self, DfsProbe *probe)
{
  return (probe->tools & DFS_TOOL_GZIP) != 0
         && (self->provider->requests_per_minute != 0
             || (self->provider->capabilities & DFS_CAN_TRANSFER) != 0);
}

void
dfs_remote_remove_later (DfsRemote *self, const char *prefix)
{
  DFS_LOCK (&self->lock);
  g_queue_push_tail (&self->garbage, g_strdup (prefix));
}

/* Sets the variables, and removes spent scratch files. If the request is lost, a probe removes
 * them a day later. */
static void
append_prelude (const Attempt *attempt, GString *command)
{
  g_string_append_printf (command, "%sdfs_mark=%s\n", frame_sh, attempt->mark);
  if (attempt->probe == NULL)
    return;

  g_autofree char *root = g_shell_quote (attempt->probe->root);
  g_autofree char *scratch = g_shell_quote (attempt->probe->scratch);
  g_autofree char *session = g_shell_quote (attempt->probe->session);
  g_autoptr (GString) code = g_string_new (NULL);
  g_string_printf (code, "dfs_root=%s dfs_scratch=%s dfs_session=%s", root, scratch, session);

  DFS_LOCK (&attempt->remote->lock);
  GQueue *garbage = &attempt->remote->garbage;
  if (garbage->length > 0)
    g_string_append (code, "\nrm -f");
  while (garbage->length > 0 && code->len < GARBAGE_BYTES)
    {
      g_autofree char *prefix = g_queue_pop_head (garbage);
      dfs_shell_append (code, prefix);
      g_string_append_c (code, '*');
    }

  if (dfs_text_is_plain (code->str))
    g_string_append (command, code->str);
  else
    dfs_text_append_packed (command, code->str, FALSE);
  g_string_append_c (command, '\n');
}

static char *
build_command (const Attempt *attempt, GError **error)
{
  DfsProvider *provider = attempt->remote->provider;
  const DfsCall *call = attempt->call;
  const char *reply = call->expected_size >= LONG_FROM_BYTES ? "dfs_reply_long" : "dfs_reply";
  if ((provider->capabilities & DFS_CAN_TRANSFER) != 0
      && call->expected_size >= DOWNLOAD_FROM_BYTES)
    reply = "dfs_reply_by_file";
  g_autofree char *ending =
      g_strdup_printf ("\n}\n%s%s %s %zu\n", attempt->probe == NULL ? "dfs_require\n" : "", reply,
                       attempt->gzip ? "dfs_gzip" : "dfs_raw", text_room (attempt->remote));

  g_autoptr (GString) command = g_string_new (NULL);
  append_prelude (attempt, command);
  g_string_append (command, call->script != NULL ? call->script : "");
  g_string_append (command, "dfs_main() {\n:\n");
  if (command->len + strlen (call->body) + strlen (ending) <= provider->command_bytes
      && dfs_text_is_plain (call->body))
    g_string_append (command, call->body);
  else
    dfs_text_append_packed (command, call->body,
                            attempt->probe != NULL && (attempt->probe->tools & DFS_TOOL_GZIP) != 0);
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
run (const Attempt *attempt, const char *command, GError **error)
{
  /* The quotes keep it from finding itself where a provider passes scripts in a variable. */
  g_autofree char *liveness_script = g_strdup_printf (
      "case $(cat /proc/[0-9]*/environ 2>/dev/null) in *DFS_CALL='%s'*) echo " DFS_STILL_RUNNING
      "; esac",
      attempt->mark);
  DfsDelivery *delivery = &attempt->call->delivery;
  delivery->liveness_script = liveness_script;
  g_autoptr (GError) failure = NULL;
  GBytes *output = dfs_gate_exec (attempt->remote->gate, command, attempt->probe == NULL, delivery,
                                  attempt->cancellable, &failure);
  delivery->liveness_script = NULL;
  if (dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG))
    note_cut (attempt->remote, text_room (attempt->remote) / 2);
  if (output == NULL)
    dfs_propagate (error, &failure);
  return output;
}

static gboolean
fail_cut (const Attempt *attempt, GBytes *output, GError **error)
{
  note_cut (attempt->remote, g_bytes_get_size (output));
  gsize size;
  const char *data = g_bytes_get_data (output, &size);
  return dfs_fail (error, DFS_ERROR_OUTCOME_UNKNOWN, NULL,
                   "A reply is cut or garbled; it starts \"%.*s\"", (int) MIN (size, 100),
                   size > 0 ? data : "");
}

static GBytes *
fetch_pages (const Attempt *attempt, const char *path, gsize length, GError **error)
{
  g_autoptr (GByteArray) text = g_byte_array_new ();
  while (text->len < length)
    {
      gsize wanted = MIN (length - text->len, text_room (attempt->remote));
      g_autoptr (GString) code = g_string_new (NULL);
      g_string_printf (code, "printf '\\n%s ';tail -c +%u", attempt->mark, text->len + 1);
      dfs_shell_append (code, path);
      g_string_append_printf (code, "|head -c %zu", wanted);
      g_autoptr (GString) command = g_string_new (NULL);
      dfs_text_append_packed (command, code->str, FALSE);

      g_autoptr (GBytes) output = run (attempt, command->str, error);
      if (output == NULL)
        return NULL;
      gsize size;
      const char *page = dfs_frame_find (output, attempt->mark, &size);
      if (page == NULL || size < wanted)
        {
          fail_cut (attempt, output, error);
          return NULL;
        }
      g_byte_array_append (text, (const guint8 *) page, wanted);
    }
  return g_byte_array_free_to_bytes (g_steal_pointer (&text));
}

/* Fetches a reply that waits in a scratch file. */
static GBytes *
fetch_content (const Attempt *attempt, const DfsFrame *frame, GError **error)
{
  DfsRemote *self = attempt->remote;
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

  g_autofree char *path =
      g_strdup_printf ("%s/r.%s.%u", attempt->probe->scratch, attempt->mark, frame->pid);
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) content =
      by_file ? dfs_gate_download (self->gate, path, frame->length, &attempt->call->delivery,
                                   attempt->cancellable, &failure)
              : fetch_pages (attempt, path, frame->length, &failure);
  dfs_remote_remove_later (self, path);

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
fail_unframed (const Attempt *attempt, GBytes *output, GError **error)
{
  static const char missing[] = "missing ";
  gsize size;
  const char *line = dfs_frame_find (output, attempt->mark, &size);
  g_autofree char *text = line != NULL ? g_strndup (line, MIN (size, 200)) : NULL;
  if (text == NULL || !g_str_has_prefix (text, missing))
    return fail_cut (attempt, output, error);
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                   "Use a template with GNU coreutils and findutils, or with BusyBox",
                   "The sandbox lacks these programs: %s",
                   g_strchomp (g_strdelimit (text + strlen (missing), "\n", '\0')));
}

static GBytes *
attempt_call (const Attempt *attempt, GError **error)
{
  g_autofree char *command = build_command (attempt, error);
  g_autoptr (GBytes) output = command != NULL ? run (attempt, command, error) : NULL;
  if (output == NULL)
    return NULL;

  DfsFrame frame;
  if (!dfs_frame_parse (output, attempt->mark, &frame))
    {
      fail_unframed (attempt, output, error);
      return NULL;
    }
  g_autoptr (GBytes) content = NULL;
  if (frame.kind != DFS_FRAME_TEXT)
    {
      content = fetch_content (attempt, &frame, error);
      if (content == NULL)
        return NULL;
      frame.text = g_bytes_get_data (content, NULL);
    }
  return dfs_frame_decode (&frame, frame.text, attempt->mark, attempt->gzip,
                           attempt->call->max_size, error);
}

GBytes *
dfs_remote_call (DfsRemote *self, DfsProbe *probe, DfsCall *call, GCancellable *cancellable,
                 GError **error)
{
  gboolean gzip = call->compress && probe != NULL && dfs_remote_compresses (self, probe);
  for (guint count = 1;; count++)
    {
      g_autofree char *mark = dfs_random_id (MARK_DIGITS);
      Attempt attempt = { self, probe, call, mark, gzip, cancellable };
      g_autoptr (GError) failure = NULL;
      GBytes *reply = attempt_call (&attempt, &failure);
      if (reply != NULL)
        return reply;

      gboolean damaged = dfs_error_is (failure, DFS_ERROR_OUTCOME_UNKNOWN)
                         || dfs_error_is (failure, DFS_ERROR_REPLY_TOO_BIG);
      call->delivery.uncertain |= damaged || dfs_error_is (failure, DFS_ERROR_TIMED_OUT);
      if (failure == NULL || !damaged)
        {
          dfs_propagate (error, &failure);
          return NULL;
        }
      if (count == MAX_ATTEMPTS || call->delivery.priority == DFS_PRIORITY_PREFETCH)
        {
          dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "%s", failure->message);
          return NULL;
        }
      self->provider->stats.retries++;
    }
}

static DfsProbe *
run_probe (DfsRemote *self, GCancellable *cancellable, GError **error)
{
  g_autofree char *id = dfs_random_id (MARK_DIGITS);
  g_autofree char *session = g_strconcat ("s.", id, NULL);
  g_autoptr (GString) body = g_string_new ("dfs_probe");
  dfs_shell_append (body, self->root);
  dfs_shell_append (body, session);

  DfsCall call = { .script = probe_sh, .body = body->str, .max_size = MAX_PROBE_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (self, NULL, &call, cancellable, error);
  return reply != NULL ? dfs_probe_parse (reply, session, error) : NULL;
}

DfsProbe *
dfs_remote_probe (DfsRemote *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  while (self->probing)
    if (!dfs_cond_wait (&self->probed, &self->lock, DFS_FOREVER, cancellable, error))
      return NULL;
  if (self->probe != NULL && !self->probe_expired)
    return dfs_probe_ref (self->probe);

  self->probing = TRUE;
  g_mutex_unlock (&self->lock);
  DfsProbe *probe = run_probe (self, cancellable, error);
  g_mutex_lock (&self->lock);
  self->probing = FALSE;
  g_cond_broadcast (&self->probed);
  if (probe == NULL)
    return NULL;
  g_clear_pointer (&self->probe, dfs_probe_unref);
  self->probe = dfs_probe_ref (probe);
  self->probe_expired = FALSE;
  return probe;
}

DfsProbe *
dfs_remote_peek_probe (DfsRemote *self)
{
  DFS_LOCK (&self->lock);
  return self->probe != NULL ? dfs_probe_ref (self->probe) : NULL;
}

void
dfs_remote_expire_probe (DfsRemote *self, DfsProbe *probe)
{
  DFS_LOCK (&self->lock);
  self->probe_expired |= probe == self->probe;
}
