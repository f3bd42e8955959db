/* One job from its first request to its last. */
#include "job/run.h"

#include "base/backoff.h"
#include "job/feeder.h"
#include "job/launch.h"
#include "job/marks.h"
#include "job/poll-reply.h"

#include "job/parts.sh.h"
#include "job/poll.sh.h"
#include "job/spool.sh.h"
#include "job/start.sh.h"

#define TIMEOUT_GRACE DFS_SECONDS (10)
#define QUICK_POLL DFS_SECONDS (2)
#define FIRST_DELAY DFS_MILLISECONDS (2)
#define POLL_DELAY DFS_MILLISECONDS (200)
#define FIRST_INPUT_WAIT DFS_MILLISECONDS (30) /* most clients speak first */
#define ENDLESS_BYTES (G_GUINT64_CONSTANT (1) << 49)

/* How long a request waits in the sandbox, in hundredths of a second. */
enum
{
  TICKS = 100,
  FIRST_LINGER = 300, /* so that a short job takes one request, although it prints early */
  FIRST_STREAMED_LINGER = 20,
  LINGER_STEP = 2,
  LONGEST_LINGER = 100,
  LONGEST_STREAM_LINGER = 10, /* where a request costs next to nothing */
  SHORT_QUOTA_LINGER = 300,
  FIRST_TIED_WAIT = 50,
  SHORTEST_WAIT = 500,
  LONGEST_WAIT = 2000,
};

enum
{
  HEADER_BYTES = 256,
  BACKLOG_REPLY_BYTES = 4 << 20, /* where the provider can download a file */
  MAX_GARBAGE_BYTES = 1024,
  SMALL_SPOOL_BYTES = 256 << 10, /* a larger one is worth a request of its own to remove */
  READER_MARGIN_SECONDS = 10,
  CHECKED_STARTS = 2,
};

typedef struct
{
  DfsRunner *runner;
  DfsJob *job;
  DfsProgressFunc progress;
  gpointer progress_data;
  GCancellable *cancellable;

  DfsProbe *probe;
  char *name;
  GBytes *input;
  gboolean whole_input;
  double timeout;
  gboolean on_stream;
  DfsJobFeeder *feeder; /* nullable */
  DfsMarks marks;       /* for a tied job */
  gboolean uncertain;   /* a request that starts the job may still be on its way */

  guint64 at[DFS_N_STREAMS]; /* the bytes received */
  guint64 backlog;           /* the bytes in the spool that are still to be fetched */
  guint busy_polls;          /* consecutive polls that returned quickly */
  gboolean ended;
  gboolean cut[DFS_N_STREAMS];
  DfsJobResult result;
} Run;

static void
run_clear (Run *run)
{
  g_clear_pointer (&run->feeder, dfs_job_feeder_free);
  dfs_marks_clear (&run->marks);
  g_clear_pointer (&run->probe, dfs_probe_unref);
  g_clear_pointer (&run->input, g_bytes_unref);
  g_free (run->name);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Run, run_clear)

/* Whether a callback consumes the output as it arrives, and so can apply backpressure. */
static gboolean
has_reader (const Run *run)
{
  return run->job->output != NULL;
}

/* Whether output is sent as it is written. */
static gboolean
is_live (const Run *run)
{
  return has_reader (run) && (run->on_stream || dfs_job_is_tied (run->job));
}

static gboolean
is_detached (const Run *run)
{
  return run->job->kind == DFS_JOB_STARTED || run->job->kind == DFS_JOB_SHELL;
}

static guint64
wanted_bytes (const Run *run)
{
  return is_detached (run) ? 0 : has_reader (run) ? ENDLESS_BYTES : run->job->kept_bytes;
}

/* Ends @body with a call of @function, and sends it. @retry: (nullable) */
static GBytes *
ask (Run *run, const char *script, GString *body, const char *function, guint linger,
     guint max_wait, DfsRetry *retry, GError **error)
{
  DfsProvider *provider = run->runner->provider;
  gsize room = dfs_remote_reply_room (run->runner->remote) - HEADER_BYTES;
  if ((provider->capabilities & DFS_CAN_TRANSFER) != 0)
    room = MAX (room, MIN (run->backlog, BACKLOG_REPLY_BYTES));
  max_wait = MIN (max_wait, provider->command_seconds * TICKS / 2);
  g_string_append_printf (body, "dfs_live=%d dfs_heartbeat=%" G_GINT64_FORMAT "\n",
                          has_reader (run), dfs_monotonic_time ());
  g_string_append_printf (
      body, "%s %s %u %u %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %zu\n",
      function, run->name, MIN (linger, max_wait), max_wait, run->at[DFS_STDOUT],
      run->at[DFS_STDERR], wanted_bytes (run), room);

  DfsCall call = {
    .script = script,
    .body = body->str,
    .compress = run->backlog > 0,
    .expected_size = MIN (run->backlog, room),
    .max_size = room + HEADER_BYTES,
    .delivery.priority = run->backlog > room ? DFS_PRIORITY_BULK : DFS_PRIORITY_INTERACTIVE,
    .delivery.duration = run->backlog > 0 ? 0 : max_wait / TICKS + 1,
    .delivery.retry = retry,
  };
  if (!dfs_runner_take_quota (run->runner, run->job, run->cancellable, error))
    return NULL;
  GBytes *reply = dfs_remote_call (run->runner->remote, run->probe, &call, run->cancellable, error);
  run->uncertain |= call.delivery.uncertain;
  return reply;
}

static GBytes *
send_start (Run *run, gboolean check_session, DfsRetry *retry, GError **error)
{
  DfsRunner *runner = run->runner;
  /* Long enough for a poll and all its retries. */
  guint reader_timeout = LONGEST_WAIT / TICKS + runner->provider->retry_timeout / G_USEC_PER_SEC
                         + READER_MARGIN_SECONDS;
  DfsLaunch launch = { runner,
                       run->probe,
                       run->job,
                       run->input,
                       run->whole_input,
                       run->timeout,
                       run->on_stream ? 0 : reader_timeout,
                       run->cancellable };
  g_autofree char *script = g_strconcat (spool_sh, parts_sh, poll_sh, start_sh, NULL);
  g_autoptr (GString) body =
      g_string_new (check_session ? "dfs_check_session=1\n" : "dfs_check_session=\n");
  if (!dfs_launch_append (&launch, body, dfs_remote_body_room (runner->remote, script), error))
    return NULL;

  dfs_job_note_sent (run->job);
  /* More input can follow only once this request has returned. */
  guint max_wait = dfs_job_is_tied (run->job)               ? FIRST_TIED_WAIT
                   : run->whole_input && !is_detached (run) ? SHORTEST_WAIT
                                                            : 0;
  guint linger = has_reader (run) ? FIRST_STREAMED_LINGER : FIRST_LINGER;
  return ask (run, script, body, "dfs_job_start", is_live (run) ? 0 : linger, max_wait, retry,
              error);
}

static gboolean
fail_unknown (Run *run, GError **error)
{
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Check in the sandbox whether it took effect",
                   "Job %s: outcome unknown, because its records in the sandbox are gone",
                   run->job->id);
}

/* Decides whether to send the start again. */
static gboolean
handle_refusal (Run *run, const char *word, DfsRetry *retry, GError **error)
{
  gboolean wiped = g_str_equal (word, "wiped");
  if (wiped)
    {
      dfs_remote_expire_probe (run->runner->remote, run->probe);
      if (run->uncertain)
        return fail_unknown (run, error);
    }
  else if (g_str_equal (word, "gone") || g_str_equal (word, "spent"))
    return fail_unknown (run, error);
  else if (!g_str_equal (word, "damaged"))
    return dfs_job_fail_refused (run->job, run->probe, word, error);
  return dfs_retry_after_bad_reply (
      retry, wiped ? "The sandbox's scratch directory keeps being deleted" : DFS_DAMAGED_UPLOAD,
      run->cancellable, error);
}

static GBytes *
send_poll (Run *run, GError **error)
{
  DfsProvider *provider = run->runner->provider;
  /* A job that prints all the time must not use up the quota. */
  guint linger =
      MIN (run->busy_polls * LINGER_STEP, run->on_stream ? LONGEST_STREAM_LINGER : LONGEST_LINGER);
  if (is_live (run))
    linger = 0;
  gboolean tied = dfs_job_is_tied (run->job);
  if (!tied && dfs_gate_quota_is_short (dfs_remote_get_gate (run->runner->remote)))
    linger = SHORT_QUOTA_LINGER;
  gint64 third = provider->retry_timeout / 3 / (G_USEC_PER_SEC / TICKS);
  guint max_wait = tied ? LONGEST_WAIT : CLAMP (third, SHORTEST_WAIT, LONGEST_WAIT);
  if (run->backlog > 0 || is_detached (run))
    max_wait = 0;

  g_autofree char *script = g_strconcat (spool_sh, parts_sh, poll_sh, NULL);
  g_autoptr (GString) body = g_string_new (NULL);
  gboolean urgent = run->backlog > 0 && run->job->kind == DFS_JOB_CONNECTION;
  if (run->feeder != NULL
      && !dfs_job_feeder_begin_poll (run->feeder, urgent, body, run->cancellable, error))
    return NULL;
  gint64 start = dfs_monotonic_time ();
  GBytes *reply = ask (run, script, body, "dfs_job_poll", linger, max_wait, NULL, error);
  if (run->feeder != NULL)
    dfs_job_feeder_end_poll (run->feeder);
  run->busy_polls = dfs_monotonic_time () - start < QUICK_POLL ? run->busy_polls + 1 : 0;
  return reply;
}

/* Returns how many bytes came. */
static gsize
apply_reply (Run *run, const DfsPollReply *parsed)
{
  gsize sizes[DFS_N_STREAMS];
  run->backlog = 0;
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    {
      /* What the job left in the background may write on, but that is not its output. */
      if (!run->ended)
        {
          run->result.total[stream] = MAX (parsed->streams[stream].total, run->at[stream]);
          run->cut[stream] = parsed->streams[stream].cut;
        }
      guint64 left = MIN (run->result.total[stream], wanted_bytes (run)) - run->at[stream];
      sizes[stream] = MIN (parsed->streams[stream].size, left);
      run->at[stream] += sizes[stream];
      run->backlog += left - sizes[stream];
    }

  gsize size = sizes[DFS_STDOUT] + sizes[DFS_STDERR];
  if (run->progress != NULL && !run->ended && (parsed->ended || size > 0))
    run->progress (run->progress_data);
  if (!run->ended && parsed->ended)
    {
      run->ended = TRUE;
      run->result.timed_out |= parsed->timed_out;
      run->result.exit_code = run->result.timed_out ? DFS_EXIT_TIMED_OUT : parsed->exit_code;
    }
  if (dfs_job_is_tied (run->job))
    {
      dfs_marks_scan (&run->marks, parsed->streams[DFS_STDOUT].bytes, sizes[DFS_STDOUT]);
      if (run->backlog == 0)
        dfs_marks_release (&run->marks);
    }
  else
    for (int stream = 0; stream < DFS_N_STREAMS; stream++)
      dfs_job_add_output (run->job, stream, parsed->streams[stream].bytes, sizes[stream]);
  return size;
}

static gboolean
start (Run *run, GError **error)
{
  gint64 deadline = 0; /* for an earlier try of this request, which claimed the job, to start it */
  DfsRetry retry = dfs_retry_begin_command (run->runner->provider);
  for (int attempt = 1;; attempt++)
    {
      g_clear_pointer (&run->probe, dfs_probe_unref);
      run->probe = dfs_remote_probe (run->runner->remote, run->cancellable, error);
      if (run->probe == NULL)
        return FALSE;
      if (run->name == NULL)
        run->name = dfs_runner_spool_name (run->runner, run->job->kind, run->job->id);

      /* Later attempts skip the check that the session is still there, since a full disk may
       * have had no room to make one. */
      g_autoptr (GBytes) reply = send_start (run, attempt <= CHECKED_STARTS, &retry, error);
      DfsPollReply parsed;
      if (reply == NULL || !dfs_poll_reply_parse (reply, &parsed, error))
        return FALSE;
      while (g_str_equal (parsed.word, "claimed"))
        {
          if (deadline == 0)
            deadline = dfs_monotonic_time () + run->runner->provider->retry_timeout;
          if (dfs_monotonic_time () > deadline)
            return fail_unknown (run, error);
          g_clear_pointer (&reply, g_bytes_unref);
          if (!dfs_sleep (POLL_DELAY, run->cancellable, error))
            return FALSE;
          reply = send_poll (run, error);
          if (reply == NULL || !dfs_poll_reply_parse (reply, &parsed, error))
            return FALSE;
        }
      if (!dfs_poll_reply_is_refusal (&parsed))
        {
          apply_reply (run, &parsed);
          return TRUE;
        }
      if (!handle_refusal (run, parsed.word, &retry, error))
        return FALSE;
    }
}

static gboolean
poll_once (Run *run, GError **error)
{
  gboolean expected = run->backlog > 0;
  g_autoptr (GBytes) reply = send_poll (run, error);
  DfsPollReply parsed;
  if (reply == NULL || !dfs_poll_reply_parse (reply, &parsed, error))
    return FALSE;
  /* The supervisor may not have begun when the first request returned. */
  if (g_str_equal (parsed.word, "claimed") && run->busy_polls < LONGEST_LINGER)
    return dfs_sleep (run->on_stream ? dfs_backoff (run->busy_polls + 1, FIRST_DELAY, POLL_DELAY)
                                     : POLL_DELAY,
                      run->cancellable, error);
  if (dfs_poll_reply_is_refusal (&parsed))
    return fail_unknown (run, error);
  if (apply_reply (run, &parsed) > 0)
    return TRUE;
  if (expected)
    return dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The output of job %s is missing",
                     run->job->id);
  return run->ended || run->busy_polls == 0 || dfs_job_is_tied (run->job)
         || dfs_sleep (POLL_DELAY, run->cancellable, error);
}

static gboolean
follow (Run *run, GError **error)
{
  /* The sandbox enforces the timeout. This is the fallback if its sleep or its watcher fails. */
  gint64 overdue = run->timeout > 0
                       ? dfs_monotonic_time () + DFS_SECONDS (run->timeout) + TIMEOUT_GRACE
                       : DFS_FOREVER;
  gboolean heartbeats = has_reader (run) && !run->on_stream;
  if ((!run->whole_input || heartbeats) && !run->ended)
    {
      run->feeder = dfs_job_feeder_start (run->runner, run->probe, run->job, run->whole_input,
                                          heartbeats, error);
      if (run->feeder == NULL)
        {
          dfs_runner_abort (run->runner, run->job, run->cancellable, NULL);
          return FALSE;
        }
    }

  while (!run->ended || run->backlog > 0)
    {
      if (!run->ended && run->feeder != NULL && !dfs_job_feeder_check (run->feeder, error))
        {
          dfs_runner_abort (run->runner, run->job, run->cancellable, NULL);
          return FALSE;
        }
      if (!run->ended && dfs_monotonic_time () > overdue)
        {
          if (run->result.timed_out)
            return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL,
                             "Job %s is past its timeout and cannot be ended", run->job->id);
          run->result.timed_out = TRUE;
          overdue = dfs_monotonic_time () + TIMEOUT_GRACE;
          if (!dfs_runner_kill (run->runner, run->job->id, run->cancellable, error))
            return FALSE;
        }
      if (!poll_once (run, error))
        return FALSE;
    }
  g_clear_pointer (&run->feeder, dfs_job_feeder_free);
  return TRUE;
}

static void
note_lost_output (Run *run)
{
  static const char notice[] = "\ndifferentlyfs: output was lost: the sandbox has no room for it\n";
  gboolean lost = FALSE;
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    if (run->cut[stream] && (run->job->output != NULL || run->at[stream] < wanted_bytes (run)))
      {
        lost = TRUE;
        run->result.total[stream]++;
      }
  if (!lost)
    return;
  if (run->job->kind == DFS_JOB_CONNECTION)
    {
      run->result.exit_code = EXIT_FAILURE;
      return;
    }
  dfs_job_add_output (run->job, DFS_STDERR, notice, strlen (notice));
  run->result.total[DFS_STDERR] += strlen (notice);
}

/* The last poll cannot remove the spool: if its reply is lost, the retry must find it. */
static void
remove_spool (Run *run)
{
  DfsRunner *runner = run->runner;
  guint64 size =
      run->result.total[DFS_STDOUT] + run->result.total[DFS_STDERR] + g_bytes_get_size (run->input);
  g_autofree char *garbage = NULL;
  g_mutex_lock (&runner->lock);
  if (run->uncertain)
    g_string_append_printf (runner->garbage, "true >\"$dfs_session/%s\"\n", run->name);
  g_string_append_printf (runner->garbage, "dfs_job_remove %s\n", run->name);
  if (size > SMALL_SPOOL_BYTES || runner->garbage->len > MAX_GARBAGE_BYTES)
    {
      garbage = g_strdup (runner->garbage->str);
      g_string_truncate (runner->garbage, 0);
    }
  g_mutex_unlock (&runner->lock);
  if (garbage != NULL)
    g_free (dfs_runner_control (runner, run->probe, garbage, run->cancellable, NULL));
}

/* The client of a tied job enforces its timeout, and a shell has no timeout. */
static double
timeout_of (DfsRunner *runner, DfsJob *job)
{
  if (dfs_job_is_tied (job) || job->kind == DFS_JOB_SHELL)
    return 0;
  return job->timeout > 0 ? MAX (job->timeout, 1.0 / TICKS)
                          : runner->provider->config->exec_timeout;
}

gboolean
dfs_job_run_spooled (DfsRunner *runner, DfsJob *job, DfsProgressFunc progress, gpointer data,
                     GCancellable *cancellable, GError **error)
{
  g_auto (Run) run = { runner,
                       job,
                       progress,
                       data,
                       cancellable,
                       .timeout = timeout_of (runner, job),
                       .on_stream = dfs_runner_has_streams (runner),
                       .marks = dfs_marks_start (job) };
  if (job->kind == DFS_JOB_CONNECTION)
    dfs_job_wait_for_input (job, dfs_monotonic_time () + FIRST_INPUT_WAIT);
  g_mutex_lock (&job->lock);
  run.input = dfs_job_take_input (job, dfs_job_input_room (job), &run.whole_input);
  g_mutex_unlock (&job->lock);
  if (is_detached (&run))
    return start (&run, error);

  /* On a stream, backpressure lasts only while the shell that ran the last poll is open. */
  DfsTransport *transport = dfs_remote_get_transport (runner->remote);
  gboolean keeps_shells = run.on_stream && has_reader (&run);
  if (keeps_shells)
    transport->kind->keep_open (transport, TRUE);
  gboolean ended = start (&run, error) && follow (&run, error);
  if (keeps_shells)
    transport->kind->keep_open (transport, FALSE);
  if (!ended)
    return FALSE;
  note_lost_output (&run);
  dfs_job_end (job, &run.result);
  remove_spool (&run);
  return TRUE;
}
