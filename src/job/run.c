/* One job from its first request to its last. */
#include "base/backoff.h"
#include "job/feeder.h"
#include "job/launch.h"
#include "job/marks.h"
#include "job/pace.h"
#include "job/poll-reply.h"

#include "job/first-start.sh.h"
#include "job/poll.sh.h"
#include "job/start.sh.h"

#define TIMEOUT_GRACE DFS_SECONDS (DFS_KILL_GRACE_SECONDS + 10)
#define QUICK_POLL DFS_SECONDS (2)
#define FIRST_CLAIM_DELAY DFS_MILLISECONDS (2)
#define CLAIM_DELAY DFS_MILLISECONDS (200)
#define FIRST_INPUT_WAIT DFS_MILLISECONDS (30) /* most clients speak first */
#define ENDLESS_BYTES (G_GUINT64_CONSTANT (1) << 49)

enum
{
  HEADER_BYTES = 256,
  BACKLOG_REPLY_BYTES = 4 << 20, /* where the provider can download a file */
  SMALL_SPOOL_BYTES = 256 << 10, /* a larger one is worth a request of its own to remove */
  CHECKED_STARTS = 2,
  SHORT_JOB_BYTES = 4 << 10, /* needs no upload, in a body of ROOMY_BODY_BYTES */
  ROOMY_BODY_BYTES = 48 << 10,
};

typedef struct
{
  DfsRunner *runner;
  DfsJob *job;
  DfsProgressFunc progress;
  gpointer progress_data;
  GCancellable *cancellable;

  DfsProbe *probe;
  gboolean recalled; /* the probe is the record's, and the start checks it */
  char *name;
  GBytes *input;
  double timeout;
  DfsPaceFacts facts;
  DfsJobFeeder *feeder; /* nullable */
  DfsMarks marks;       /* for a tied job */
  DfsRetry retry;       /* of the start */
  guint starts;
  gboolean uncertain; /* a request that starts the job may still be on its way */
  gint64 claim_ends;  /* when a job that is claimed must have begun */
  gboolean running;   /* the sandbox has reported on it */

  guint64 at[DFS_N_STREAMS]; /* the bytes received */
  guint64 backlog;           /* the bytes in the spool that are still to be fetched */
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

static guint64
wanted_bytes (const Run *run)
{
  return run->job->traits->detached ? 0
         : run->facts.has_reader    ? ENDLESS_BYTES
                                    : run->job->spec.kept_bytes;
}

/* Ends @body with a call of @function, and sends it as @call. */
static GBytes *
ask (Run *run, DfsCall call, GString *body, const char *function, DfsPace pace, GError **error)
{
  gsize room = dfs_remote_reply_room (run->runner->remote) - HEADER_BYTES;
  if ((run->runner->provider->capabilities & DFS_CAN_TRANSFER) != 0)
    room = MAX (room, MIN (run->backlog, BACKLOG_REPLY_BYTES));
  g_string_append_printf (body,
                          "%s %s %u %u %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT
                          " %" G_GUINT64_FORMAT " %zu %" G_GINT64_FORMAT "\n",
                          function, run->name, pace.linger, pace.max_wait, run->at[DFS_STDOUT],
                          run->at[DFS_STDERR], wanted_bytes (run), room,
                          run->facts.has_reader ? dfs_monotonic_time () : 0);
  call.body = body->str;
  call.compress = run->backlog > 0;
  call.expected_size = MIN (run->backlog, room);
  call.max_size = room + HEADER_BYTES;
  call.delivery.priority = run->backlog > room ? DFS_PRIORITY_BULK : DFS_PRIORITY_INTERACTIVE;
  call.delivery.duration = run->backlog > 0 ? 0 : pace.max_wait / DFS_TICKS + 1;
  if (!dfs_runner_take_quota (run->runner, run->job, run->cancellable, error))
    return NULL;
  GBytes *reply = dfs_remote_call (run->runner->remote, run->probe, &call, run->cancellable, error);
  run->uncertain |= run->facts.starting && call.delivery.uncertain;
  return reply;
}

/* An upload would go to the scratch directory before the probe is checked. */
static DfsProbe *
recall_probe (Run *run)
{
  DfsRunner *runner = run->runner;
  g_autofree char *setup = dfs_runner_write_setup (runner, run->job);
  gsize size = strlen (setup) + strlen (run->job->script ?: run->job->spec.command)
               + g_bytes_get_size (run->input);
  return size <= SHORT_JOB_BYTES
                 && dfs_remote_body_room (runner->remote, first_start_sh) >= ROOMY_BODY_BYTES
             ? dfs_remote_recall_probe (runner->remote)
             : NULL;
}

static GBytes *
send_start (Run *run, DfsPace pace, GError **error)
{
  DfsRunner *runner = run->runner;
  g_clear_pointer (&run->probe, dfs_probe_unref);
  run->probe = recall_probe (run);
  run->recalled = run->probe != NULL;
  run->starts += !run->recalled;
  if (!run->recalled)
    run->probe = dfs_remote_probe (runner->remote, run->cancellable, error);
  if (run->probe == NULL)
    return NULL;
  if (run->name == NULL)
    run->name = dfs_runner_spool_name (runner, run->job->spec.kind, run->job->id);

  /* A one-shot request can be the parent only of a job that is likely to end within it. */
  gboolean is_parent = run->facts.on_stream ? !run->job->traits->detached
                                            : run->job->traits->is_exec && pace.max_wait > 0;
  /* Later attempts skip the check that the session is still there, since a full disk may have had
   * no room to make one. */
  DfsLaunch launch = { runner,
                       run->probe,
                       run->job,
                       run->input,
                       run->facts.whole_input,
                       run->timeout,
                       run->starts <= CHECKED_STARTS,
                       is_parent ? (run->facts.on_stream ? "stream" : "request") : "",
                       run->cancellable };
  g_autoptr (GString) body = g_string_new (NULL);
  const char *script = run->recalled ? first_start_sh : start_sh;
  if (run->recalled)
    {
      g_string_printf (body, "dfs_job_confirm_probe %s %s", run->name, run->probe->reply);
      dfs_remote_append_probe_arguments (runner->remote, body, "");
    }
  if (!dfs_launch_append (&launch, body, dfs_remote_body_room (runner->remote, script), error))
    return NULL;
  run->job->sent = TRUE;
  DfsCall call = { .script = script,
                   .leaves_child = is_parent,
                   .checks_probe = run->recalled,
                   .delivery.retry = &run->retry };
  return ask (run, call, body, "dfs_job_start", pace, error);
}

static GBytes *
send_poll (Run *run, DfsPace pace, GError **error)
{
  g_autoptr (GString) body = g_string_new (NULL);
  gboolean urgent = run->backlog > 0 && run->job->traits->carries_traffic;
  if (run->feeder != NULL
      && !dfs_job_feeder_begin_poll (run->feeder, urgent, body, run->cancellable, error))
    return NULL;
  gint64 start = dfs_monotonic_time ();
  GBytes *reply = ask (run, (DfsCall){ .script = poll_sh }, body, "dfs_job_poll", pace, error);
  if (run->feeder != NULL)
    dfs_job_feeder_end_poll (run->feeder);
  gboolean quick = dfs_monotonic_time () - start < QUICK_POLL;
  run->facts.quick_polls = quick ? run->facts.quick_polls + 1 : 0;
  return reply;
}

static gboolean
fail_unknown (Run *run, GError **error)
{
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Check in the sandbox whether it took effect",
                   "Job %s: outcome unknown, because its records in the sandbox are gone",
                   run->job->id);
}

/* The supervisor has not begun yet, or an earlier try of the start is still at work. */
static gboolean
await_claim (Run *run, GError **error)
{
  run->facts.starting = FALSE;
  run->claim_ends = run->claim_ends ?: dfs_monotonic_time () + run->facts.retry_timeout;
  if (dfs_monotonic_time () > run->claim_ends)
    return fail_unknown (run, error);
  gint64 first = run->facts.on_stream ? FIRST_CLAIM_DELAY : CLAIM_DELAY;
  return dfs_sleep (dfs_backoff (run->facts.quick_polls + 1, first, CLAIM_DELAY), run->cancellable,
                    error);
}

/* Returns whether to make another request. */
static gboolean
handle_refusal (Run *run, const char *word, GError **error)
{
  if (g_str_equal (word, "claimed"))
    return await_claim (run, error);
  gboolean wiped = g_str_equal (word, "wiped");
  if (wiped)
    dfs_remote_expire_probe (run->runner->remote, run->probe);
  if (g_str_equal (word, "gone") || g_str_equal (word, "spent") || (wiped && run->uncertain))
    return fail_unknown (run, error);
  if (!run->facts.starting || (!wiped && !g_str_equal (word, "damaged")))
    return dfs_job_fail_refused (run->job, run->probe, word, error);
  return dfs_retry_after_bad_reply (&run->retry,
                                    wiped ? "The sandbox's scratch directory keeps being deleted"
                                          : DFS_DAMAGED_UPLOAD,
                                    run->cancellable, error);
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
  if (run->job->traits->tied)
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

/* Makes one request: the start until that is accepted, and then a poll. */
static gboolean
step (Run *run, GError **error)
{
  DfsPaceFacts *facts = &run->facts;
  facts->has_backlog = run->backlog > 0;
  facts->quota_is_short = dfs_gate_quota_is_short (dfs_remote_get_gate (run->runner->remote));
  DfsPace pace = dfs_pace_choose (facts);
  if (pace.pause > 0 && !dfs_sleep (pace.pause, run->cancellable, error))
    return FALSE;
  g_autoptr (GBytes) reply = (facts->starting ? send_start : send_poll) (run, pace, error);
  DfsPollReply parsed;
  if (reply == NULL || !dfs_poll_reply_parse (reply, &parsed, error))
    return FALSE;
  if (run->recalled && !(parsed.refused && g_str_equal (parsed.word, "wiped")))
    dfs_remote_confirm_probe (run->runner->remote, run->probe);
  if (parsed.refused)
    return handle_refusal (run, parsed.word, error);

  facts->starting = FALSE;
  run->running = TRUE;
  facts->was_empty = apply_reply (run, &parsed) == 0;
  return !facts->was_empty || !facts->has_backlog
         || dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "The output of job %s is missing",
                      run->job->id);
}

/* Starts the feeder if the job needs one. A job that has lost input is ended. */
static gboolean
keep_feeding (Run *run, GError **error)
{
  gboolean heartbeats = run->facts.has_reader && !run->facts.on_stream;
  if (run->facts.whole_input && !heartbeats)
    return TRUE;
  if (run->feeder == NULL)
    run->feeder =
        dfs_job_feeder_start (run->runner, run->job, run->facts.whole_input, heartbeats, error);
  if (run->feeder != NULL && dfs_job_feeder_check (run->feeder, error))
    return TRUE;
  dfs_runner_abort (run->runner, run->job, run->cancellable, NULL);
  return FALSE;
}

/* The sandbox enforces the timeout. This is the fallback if its sleep or its watcher fails. */
static gboolean
enforce_timeout (Run *run, gint64 *inout_overdue, GError **error)
{
  if (run->timeout == 0 || dfs_monotonic_time () <= *inout_overdue)
    return TRUE;
  if (run->result.timed_out)
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, NULL,
                     "Job %s is past its timeout and cannot be ended", run->job->id);
  run->result.timed_out = TRUE;
  *inout_overdue = dfs_monotonic_time () + TIMEOUT_GRACE;
  return dfs_runner_signal (run->runner, run->job->id, 0, run->cancellable, error);
}

static gboolean
follow (Run *run, GError **error)
{
  while (!run->running)
    if (!step (run, error))
      return FALSE;
  if (run->job->traits->detached)
    return TRUE;
  gint64 overdue = dfs_monotonic_time () + DFS_SECONDS (run->timeout) + TIMEOUT_GRACE;
  while (!run->ended || run->backlog > 0)
    if ((!run->ended && (!keep_feeding (run, error) || !enforce_timeout (run, &overdue, error)))
        || !step (run, error))
      return FALSE;
  g_clear_pointer (&run->feeder, dfs_job_feeder_free);
  return TRUE;
}

static void
note_lost_output (Run *run)
{
  static const char notice[] = "\ndifferentlyfs: output was lost: the sandbox has no room for it\n";
  gboolean lost = FALSE;
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    if (run->cut[stream] && (run->job->spec.output != NULL || run->at[stream] < wanted_bytes (run)))
      {
        lost = TRUE;
        run->result.total[stream]++;
      }
  if (!lost)
    return;
  if (run->job->traits->carries_traffic)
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
  guint64 size = run->result.total[DFS_STDOUT] + run->result.total[DFS_STDERR];
  g_autoptr (GString) body = g_string_new (NULL);
  if (run->uncertain)
    dfs_append_call (body, "dfs_job_spend", run->name, NULL);
  dfs_append_call (body, "dfs_job_remove", run->name, NULL);
  g_autoptr (GBytes) reply =
      run->uncertain || size > SMALL_SPOOL_BYTES
          ? dfs_runner_control (run->runner, body->str, (DfsCall){ 0 }, run->cancellable, NULL)
          : NULL;
  if (reply != NULL)
    return;
  g_autofree char *path = g_build_filename (run->probe->spools, run->name, NULL);
  g_autofree char *fallback = g_strconcat ("/dev/shm/.differently~", run->name, NULL);
  dfs_remote_remove_later (run->runner->remote, path);
  dfs_remote_remove_later (run->runner->remote, fallback);
}

/* The client of a tied job enforces its timeout, and a shell has no timeout. */
static double
timeout_of (DfsRunner *runner, DfsJob *job)
{
  if (job->traits->tied || job->traits->on_pty)
    return 0;
  return job->spec.timeout > 0 ? MAX (job->spec.timeout, 1.0 / DFS_TICKS)
                               : runner->provider->config->exec_timeout;
}

gboolean
dfs_job_run_spooled (DfsRunner *runner, DfsJob *job, DfsProgressFunc progress, gpointer data,
                     GCancellable *cancellable, GError **error)
{
  g_auto (Run)
      run = { runner,
              job,
              progress,
              data,
              cancellable,
              .timeout = timeout_of (runner, job),
              .facts = { job->traits, .starting = TRUE, .has_reader = job->spec.output != NULL,
                         .is_internal = job->spec.internal,
                         .on_stream = dfs_runner_has_streams (runner),
                         .retry_timeout = runner->provider->retry_timeout,
                         .command_seconds = runner->provider->command_seconds },
              .marks = { .job = job, .held = g_string_new (NULL) },
              .retry = dfs_retry_begin_command (runner->provider) };
  if (job->traits->carries_traffic)
    dfs_job_wait_for_input (job, dfs_monotonic_time () + FIRST_INPUT_WAIT);
  g_mutex_lock (&job->lock);
  run.input =
      dfs_job_take_input (job, job->traits->input_room ?: G_MAXSIZE, &run.facts.whole_input);
  g_mutex_unlock (&job->lock);

  /* On a stream, backpressure lasts only while the shell that ran the last poll is open. */
  DfsTransport *transport = dfs_remote_get_transport (runner->remote);
  gboolean keeps_shells = run.facts.on_stream && run.facts.has_reader;
  if (keeps_shells)
    transport->kind->keep_open (transport, TRUE);
  gboolean ok = follow (&run, error);
  if (keeps_shells)
    transport->kind->keep_open (transport, FALSE);
  if (!ok || job->traits->detached)
    return ok;
  note_lost_output (&run);
  dfs_job_end (job, &run.result);
  remove_spool (&run);
  return TRUE;
}
