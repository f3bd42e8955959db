#include "job/started.h"

#include "job/list.h"
#include "job/poll-reply.h"
#include "job/private.h"

#include "job/control.sh.h"
#include "job/parts.sh.h"
#include "job/poll.sh.h"
#include "job/signal.sh.h"
#include "job/spool.sh.h"
#include "job/started.sh.h"

#define CLAIM_DELAY DFS_MILLISECONDS (200)

enum
{
  HEADER_BYTES = 256,
  MAX_LIST_BYTES = 16 << 20,
  MAX_EXIT_CODE = 255,
  WAIT_SECONDS = 20,
  TICKS = 100,
};

enum
{
  WORD_NAME,
  WORD_ID,
  WORD_STATUS,
  WORD_CODE,
  WORD_CUT,
  WORD_RANGES,
  WORD_META = WORD_RANGES + 2 * DFS_N_STREAMS,
  N_WORDS,
};

DfsStarted *
dfs_started_ref (DfsStarted *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
started_clear (gpointer data)
{
  DfsStarted *self = data;
  g_free (self->name);
  g_free (self->id);
  g_free (self->command);
}

void
dfs_started_unref (DfsStarted *self)
{
  g_atomic_rc_box_release_full (self, started_clear);
}

const char *
dfs_started_status_name (const DfsStarted *self)
{
  static const char *const names[] = { "running", "exited", "killed" };
  return names[self->status];
}

static gboolean
parse_ranges (DfsStarted *self, char **words)
{
  for (int stream = 0; stream < DFS_N_STREAMS; stream++, words += 2)
    if (!g_ascii_string_to_unsigned (words[1], 10, 0, G_MAXINT64, &self->end[stream], NULL)
        || !g_ascii_string_to_unsigned (words[0], 10, 0, self->end[stream], &self->first[stream],
                                        NULL))
      return FALSE;
  return TRUE;
}

static gpointer
parse_line (const char *line)
{
  g_auto (GStrv) words = g_strsplit (line, " ", N_WORDS);
  g_autoptr (DfsStarted) self = g_atomic_rc_box_new0 (DfsStarted);
  guint64 code;
  if (g_strv_length (words) < WORD_META || !dfs_name_is_valid (words[WORD_NAME])
      || !dfs_job_id_is_valid (words[WORD_ID]) || !parse_ranges (self, words + WORD_RANGES)
      || !g_ascii_string_to_unsigned (words[WORD_CODE], 10, 0, MAX_EXIT_CODE, &code, NULL))
    return NULL;
  const char *status = words[WORD_STATUS];
  self->name = g_strdup (words[WORD_NAME]);
  self->id = g_strdup (words[WORD_ID]);
  self->status = g_str_equal (status, "running")  ? DFS_STARTED_RUNNING
                 : g_str_equal (status, "exited") ? DFS_STARTED_EXITED
                                                  : DFS_STARTED_KILLED;
  self->timed_out = g_str_equal (status, "timed_out");
  self->exit_code = self->timed_out ? DFS_EXIT_TIMED_OUT : (int) code;
  self->cut = g_str_equal (words[WORD_CUT], "1");
  self->command = dfs_job_meta_parse (words[WORD_META] ?: "", &self->started) ?: g_strdup ("");
  return g_steal_pointer (&self);
}

GPtrArray *
dfs_started_parse (const char *text)
{
  return dfs_job_lines_parse (text, parse_line, (GDestroyNotify) dfs_started_unref);
}

/* Calls the shell function @function. Its first argument is the name of @job's spool or, if @job is
 * %NULL, the prefix of all the links from job names to spools. @arguments follow. */
static GBytes *
ask (DfsRunner *runner, const DfsStarted *job, const char *function, const char *arguments,
     DfsCall call, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe =
      dfs_remote_probe_as (runner->remote, call.delivery.mode, cancellable, error);
  if (probe == NULL)
    return NULL;
  g_autofree char *name = job != NULL ? dfs_runner_spool_name (runner, DFS_JOB_STARTED, job->id)
                                      : dfs_runner_link_name (runner, "");
  g_autofree char *script =
      g_strconcat (spool_sh, parts_sh, poll_sh, started_sh, call.script, NULL);
  g_autofree char *body = g_strdup_printf ("dfs_live=0; %s %s %s", function, name, arguments);
  call.script = script;
  call.body = body;
  return dfs_remote_call (runner->remote, probe, &call, cancellable, error);
}

GPtrArray *
dfs_started_list (DfsRunner *runner, DfsDeliveryMode mode, GCancellable *cancellable,
                  GError **error)
{
  DfsCall call = { .max_size = MAX_LIST_BYTES, .delivery.mode = mode };
  g_autoptr (GBytes) reply = ask (runner, NULL, "dfs_started_list", "", call, cancellable, error);
  return reply != NULL ? dfs_started_parse (g_bytes_get_data (reply, NULL) ?: "") : NULL;
}

GBytes *
dfs_started_read (DfsRunner *runner, const DfsStarted *job, DfsStream stream, guint64 *inout_offset,
                  gsize size, GCancellable *cancellable, GError **error)
{
  size = MIN (size, dfs_remote_reply_room (runner->remote) - HEADER_BYTES);
  g_autofree char *arguments = g_strdup_printf (
      "%s %" G_GUINT64_FORMAT " %zu", stream == DFS_STDOUT ? "out" : "err", *inout_offset, size);
  DfsCall call = { .compress = TRUE, .expected_size = size, .max_size = size + HEADER_BYTES };
  g_autoptr (GBytes) reply =
      ask (runner, job, "dfs_started_read", arguments, call, cancellable, error);
  if (reply == NULL)
    return NULL;
  const char *text = g_bytes_get_data (reply, NULL) ?: "";
  g_autofree char *header = g_strndup (text, strcspn (text, "\n"));
  gsize start = strlen (header) + 1;
  if (text[start - 1] == '\n'
      && g_ascii_string_to_unsigned (header, 10, *inout_offset, G_MAXINT64, inout_offset, NULL))
    return g_bytes_new_from_bytes (reply, start, MIN (size, g_bytes_get_size (reply) - start));
  dfs_fail (error, DFS_ERROR_NOT_FOUND, "See {jobs} for what is there", "Job %s has been removed",
            job->name);
  return NULL;
}

gboolean
dfs_started_wait (DfsRunner *runner, const DfsStarted *job, GCancellable *cancellable,
                  GError **error)
{
  guint seconds = MAX (MIN (WAIT_SECONDS, runner->provider->command_seconds / 2), 1);
  g_autofree char *arguments = g_strdup_printf ("0 %u 0 0 0 0", seconds * TICKS);
  DfsCall call = { .max_size = HEADER_BYTES, .delivery.duration = seconds + 1 };
  for (;;)
    {
      g_autoptr (GBytes) reply =
          ask (runner, job, "dfs_job_poll", arguments, call, cancellable, error);
      DfsPollReply parsed;
      if (reply == NULL || !dfs_poll_reply_parse (reply, &parsed, error))
        return FALSE;
      if (parsed.ended || g_str_equal (parsed.word, "gone"))
        return TRUE;
      if (!dfs_sleep (CLAIM_DELAY, cancellable, error))
        return FALSE;
    }
}

static gboolean
control (DfsRunner *runner, const DfsStarted *job, const char *function, GCancellable *cancellable,
         GError **error)
{
  g_autofree char *script = g_strconcat (signal_sh, control_sh, NULL);
  g_autofree char *link = dfs_runner_link_name (runner, job->name);
  g_autoptr (GBytes) reply =
      ask (runner, job, function, link, (DfsCall){ .script = script, .max_size = HEADER_BYTES },
           cancellable, error);
  return reply != NULL;
}

gboolean
dfs_started_kill (DfsRunner *runner, const DfsStarted *job, GCancellable *cancellable,
                  GError **error)
{
  return control (runner, job, "dfs_job_kill", cancellable, error);
}

gboolean
dfs_started_remove (DfsRunner *runner, const DfsStarted *job, GCancellable *cancellable,
                    GError **error)
{
  return control (runner, job, "dfs_started_remove", cancellable, error);
}
