#include "job/started.h"

#include "job/pace.h"
#include "job/poll-reply.h"
#include "job/private.h"

#include "job/poll.sh.h"

#define CLAIM_DELAY DFS_MILLISECONDS (200)

enum
{
  HEADER_BYTES = 256,
  MAX_LIST_BYTES = 16 << 20,
};

enum
{
  WORD_NAME,
  WORD_ID,
  WORD_STATUS,
  WORD_CODE,
  WORD_CUT,
  WORD_RANGES,
  WORD_VERSION = WORD_RANGES + 2 * DFS_N_STREAMS,
  WORD_STARTED,
  WORD_COMMAND,
  N_WORDS,
};

DfsStarted *
dfs_started_new_for_exec (DfsJob *job)
{
  DfsStarted exec = { NULL, g_strdup (job->id), dfs_job_dup_command_start (job), job->started,
                      .status = DFS_STARTED_RUNNING };
  return g_atomic_rc_box_dup (sizeof exec, &exec);
}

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
    if (!g_ascii_string_to_unsigned (words[1], 10, 0, G_MAXINT64 / 2, &self->end[stream], NULL)
        || !g_ascii_string_to_unsigned (words[0], 10, 0, self->end[stream], &self->first[stream],
                                        NULL))
      return FALSE;
  return TRUE;
}

/* On a full disk, or in a newer format, neither the command nor its start is known. */
static void
parse_meta (DfsStarted *self, char **words)
{
  gsize size = 0;
  g_autofree char *command = NULL;
  if (g_strv_length (words) == N_WORDS
      && g_ascii_strtoll (words[WORD_VERSION], NULL, 10) == DFS_JOB_META_VERSION)
    {
      g_ascii_string_to_signed (words[WORD_STARTED], 10, 0, G_MAXUINT32, &self->started, NULL);
      command = (char *) g_base64_decode (words[WORD_COMMAND], &size);
    }
  self->command = g_strndup (command ?: "", size);
}

static DfsStarted *
parse_line (const char *line)
{
  g_auto (GStrv) words = g_strsplit (line, " ", N_WORDS);
  g_autoptr (DfsStarted) self = g_atomic_rc_box_new0 (DfsStarted);
  guint64 code;
  if (g_strv_length (words) < WORD_VERSION
      || !(g_str_equal (words[WORD_NAME], "-") || dfs_name_is_valid (words[WORD_NAME]))
      || !dfs_job_id_is_valid (words[WORD_ID]) || !parse_ranges (self, words + WORD_RANGES)
      || !g_ascii_string_to_unsigned (words[WORD_CODE], 10, 0, DFS_MAX_EXIT_CODE, &code, NULL))
    return NULL;
  const char *status = words[WORD_STATUS];
  self->name = g_str_equal (words[WORD_NAME], "-") ? NULL : g_strdup (words[WORD_NAME]);
  self->id = g_strdup (words[WORD_ID]);
  self->status = g_str_equal (status, "running")  ? DFS_STARTED_RUNNING
                 : g_str_equal (status, "exited") ? DFS_STARTED_EXITED
                                                  : DFS_STARTED_KILLED;
  self->timed_out = g_str_equal (status, "timed_out");
  self->exit_code = self->timed_out ? DFS_EXIT_TIMED_OUT : (int) code;
  self->cut = g_str_equal (words[WORD_CUT], "1");
  parse_meta (self, words);
  return g_steal_pointer (&self);
}

/* "+ SIZE SPOOL/PART" */
static void
add_part_size (GHashTable *jobs, const char *line)
{
  const char *part = strrchr (line, '/');
  if (part == NULL || part - line < DFS_JOB_ID_DIGITS)
    return;
  g_autofree char *id = g_strndup (part - DFS_JOB_ID_DIGITS, DFS_JOB_ID_DIGITS);
  DfsStarted *job = g_hash_table_lookup (jobs, id);
  guint64 size = g_ascii_strtoull (line + 1, NULL, 10);
  guint64 *end = job != NULL ? &job->end[part[1] == 'o' ? DFS_STDOUT : DFS_STDERR] : NULL;
  if (end != NULL && size <= G_MAXINT64 - *end)
    *end += size;
}

GPtrArray *
dfs_started_parse (const char *text)
{
  GPtrArray *jobs = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_started_unref);
  g_autoptr (GHashTable) by_id = g_hash_table_new (g_str_hash, g_str_equal);
  for (; *text != '\0'; text += strspn (text, "\n"))
    {
      g_autofree char *line = g_strndup (text, strcspn (text, "\n"));
      text += strlen (line);
      DfsStarted *job = parse_line (line);
      if (job != NULL)
        {
          g_ptr_array_add (jobs, job);
          g_hash_table_insert (by_id, job->id, job);
        }
      else if (line[0] == '+')
        add_part_size (by_id, line);
    }
  return jobs;
}

GPtrArray *
dfs_runner_list (DfsRunner *runner, DfsDeliveryMode mode, GCancellable *cancellable, GError **error)
{
  /* The tag needs the sandbox's id, which is known once a probe has succeeded. */
  g_autoptr (DfsProbe) probe = dfs_remote_probe_as (runner->remote, mode, cancellable, error);
  if (probe == NULL)
    return NULL;
  g_autofree char *tag = dfs_runner_dup_tag (runner);
  g_autofree char *body = g_strconcat ("dfs_job_list ", tag, NULL);
  DfsCall call = { .max_size = MAX_LIST_BYTES, .delivery.mode = mode };
  g_autoptr (GBytes) reply = dfs_runner_control (runner, body, call, cancellable, error);
  return reply != NULL ? dfs_started_parse (g_bytes_get_data (reply, NULL) ?: "") : NULL;
}

/* Calls @function with the name of @job's spool, and then @arguments. */
static GBytes *
ask (DfsRunner *runner, const DfsStarted *job, const char *function, const char *arguments,
     DfsCall call, GCancellable *cancellable, GError **error)
{
  g_autofree char *spool = dfs_runner_spool_name (runner, DFS_JOB_STARTED, job->id);
  g_autofree char *body = g_strjoin (" ", function, spool, arguments, NULL);
  return dfs_runner_control (runner, body, call, cancellable, error);
}

GBytes *
dfs_started_read (DfsRunner *runner, const DfsStarted *job, DfsStream stream, guint64 *inout_offset,
                  gsize size, GCancellable *cancellable, GError **error)
{
  size = MIN (size, dfs_remote_reply_room (runner->remote) - HEADER_BYTES);
  g_autofree char *arguments = g_strdup_printf (
      "%s %" G_GUINT64_FORMAT " %zu", stream == DFS_STDOUT ? "out" : "err", *inout_offset, size);
  DfsCall call = { .compress = TRUE, .expected_size = size, .max_size = size + HEADER_BYTES };
  g_autoptr (GBytes) reply = ask (runner, job, "dfs_job_read", arguments, call, cancellable, error);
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
dfs_started_wait (DfsRunner *runner, const DfsStarted *job, const char *waiter,
                  GCancellable *cancellable, GError **error)
{
  guint seconds = CLAMP (runner->provider->command_seconds / 2, 1, DFS_LONGEST_POLL_SECONDS);
  g_autofree char *arguments = g_strdup_printf ("0 %u 0 0 0 0 0 %s", seconds * DFS_TICKS, waiter);
  DfsCall call = { .script = poll_sh, .max_size = HEADER_BYTES, .delivery.duration = seconds + 1 };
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

void
dfs_started_dismiss_waiter (DfsRunner *runner, const DfsStarted *job, const char *waiter,
                            GCancellable *cancellable)
{
  DfsCall call = { .delivery.mode = DFS_DELIVERY_PASSIVE };
  g_bytes_unref (ask (runner, job, "dfs_job_dismiss_waiter", waiter, call, cancellable, NULL));
}

gboolean
dfs_started_remove (DfsRunner *runner, const DfsStarted *job, GCancellable *cancellable,
                    GError **error)
{
  g_autofree char *link = dfs_runner_tag_name (runner, DFS_LINK_PREFIX, job->name);
  g_autoptr (GBytes) reply =
      ask (runner, job, "dfs_job_discard", link, DFS_KILL_CALL, cancellable, error);
  return reply != NULL;
}
