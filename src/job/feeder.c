#include "job/feeder.h"

#include "base/backoff.h"
#include "base/thread.h"

#include "job/feed.sh.h"

#define FIRST_DELAY DFS_MILLISECONDS (50)
#define LONGEST_DELAY DFS_SECONDS (2)
#define HEARTBEAT_INTERVAL DFS_SECONDS (15)
/* Rate limit for a tied job: one request in this time. A request with input may go one slot early.
 * So a single key press is sent at once, and there are at most six requests in any second. */
#define REQUEST_INTERVAL DFS_MILLISECONDS (210)

enum
{
  SMALL_PIECE_BYTES = 2048, /* printf writes it with no process */
};

struct DfsJobFeeder
{
  DfsRunner *runner;
  DfsJob *job;
  char *spool;
  gboolean heartbeats;
  GCancellable *stop;
  GThread *thread;

  /* Under the job's lock. */
  GError *failure;
  guint last_piece; /* piece 0 went with the request that started the job */
  gboolean input_ended;
  gboolean sending;
  gboolean poll_waits;
  gboolean polling;
  gboolean reply_is_due; /* input was sent while no poll was running to fetch its echo */
  gint64 next_slot;
  gint64 last_contact;
};

static void
append_small_piece (GString *body, GBytes *data)
{
  g_string_append (body, "dfs_unpack() { ");
  dfs_text_append_escaped (body, g_bytes_get_data (data, NULL), g_bytes_get_size (data));
  g_string_append (body, " >\"$1\";}\n");
}

/* Sends @code and a heartbeat. @upload: (nullable): what dfs_unpack writes */
static char *
ask (DfsJobFeeder *self, GBytes *upload, const char *code, GError **error)
{
  g_autofree char *after = g_strdup_printf ("%s\ndfs_job_beat %s %" G_GINT64_FORMAT, code,
                                            self->spool, dfs_monotonic_time ());
  if (!dfs_runner_take_quota (self->runner, self->job, self->stop, error))
    return NULL;
  return dfs_runner_call (self->runner, feed_sh, upload, after, self->stop, error);
}

/* @data: (nullable): %NULL only checks the status of a piece that was sent before */
static char *
try_piece (DfsJobFeeder *self, GBytes *data, guint number, gboolean last, GError **error)
{
  g_autoptr (GString) code = g_string_new (NULL);
  gboolean large = data != NULL && g_bytes_get_size (data) > SMALL_PIECE_BYTES;
  if (data == NULL)
    g_string_append (code, "dfs_unpack() { return 2;}\n");
  else if (!large)
    append_small_piece (code, data);
  g_string_append_printf (code, "dfs_job_feed %s %u %d", self->spool, number, last);
  return ask (self, large ? data : NULL, code->str, error);
}

/* Returns once the job has read all but the latest pieces, so that its spool stays small. */
static gboolean
send_piece (DfsJobFeeder *self, GBytes *data, guint number, gboolean *inout_last, GError **error)
{
  gint64 first_delay = self->job->traits->tied ? REQUEST_INTERVAL : FIRST_DELAY;
  for (guint polls = 1;; polls++)
    {
      g_autofree char *word =
          try_piece (self, polls == 1 ? data : NULL, number, *inout_last, error);
      if (word == NULL)
        return FALSE;
      *inout_last |= g_str_equal (word, "gone");
      if (!g_str_equal (word, "busy"))
        return g_str_equal (word, "ok") || g_str_equal (word, "gone")
               || dfs_runner_fail (word, error);
      if (!dfs_sleep (dfs_backoff (polls, first_delay, LONGEST_DELAY), self->stop, error))
        return FALSE;
    }
}

static void
take_rate_slot (DfsJobFeeder *self)
{
  if (self->job->traits->tied)
    self->next_slot = MAX (self->next_slot, dfs_monotonic_time ()) + REQUEST_INTERVAL;
}

static gboolean
input_fits_in_poll (DfsJobFeeder *self)
{
  gsize size = g_bytes_get_size (self->job->input);
  return self->job->traits->tied && !self->sending && self->job->input_open && size > 0
         && size <= SMALL_PIECE_BYTES;
}

/* The next two functions release the job's lock during their request. */

static void
send_input (DfsJobFeeder *self)
{
  DfsJob *job = self->job;
  gboolean last;
  g_autoptr (GBytes) piece = dfs_job_take_input (job, job->traits->input_room ?: G_MAXSIZE, &last);
  guint number = ++self->last_piece;
  self->sending = TRUE;
  self->reply_is_due |= !self->polling;
  take_rate_slot (self);
  g_mutex_unlock (&job->lock);
  GError *failure = NULL;
  if (!send_piece (self, piece, number, &last, &failure) || last)
    dfs_job_close (job);
  g_mutex_lock (&job->lock);
  self->sending = FALSE;
  self->failure = failure;
  self->input_ended = last || failure != NULL;
  g_cond_broadcast (&job->changed);
}

/* Errors are ignored, because the next poll reports them. */
static void
send_heartbeat (DfsJobFeeder *self)
{
  g_mutex_unlock (&self->job->lock);
  g_free (ask (self, NULL, "", NULL));
  g_mutex_lock (&self->job->lock);
}

static gpointer
feed (gpointer data)
{
  DfsJobFeeder *self = data;
  DfsJob *job = self->job;
  DFS_LOCK (&job->lock);
  while (!g_cancellable_is_cancelled (self->stop))
    {
      gboolean has_input = !self->input_ended
                           && (g_bytes_get_size (job->input) > 0 || !job->input_open)
                           && !(self->poll_waits && input_fits_in_poll (self));
      gint64 due = has_input                            ? self->next_slot - REQUEST_INTERVAL
                   : self->heartbeats && !self->polling ? self->last_contact + HEARTBEAT_INTERVAL
                                                        : DFS_FOREVER;
      if (due > dfs_monotonic_time ())
        dfs_cond_wait (&job->changed, &job->lock, due, self->stop, NULL);
      else
        {
          (has_input ? send_input : send_heartbeat) (self);
          self->last_contact = dfs_monotonic_time ();
        }
    }
  return NULL;
}

DfsJobFeeder *
dfs_job_feeder_start (DfsRunner *runner, DfsJob *job, gboolean input_ended, gboolean heartbeats,
                      GError **error)
{
  DfsJobFeeder *self = g_new (DfsJobFeeder, 1);
  *self = (DfsJobFeeder){ runner,
                          job,
                          dfs_runner_spool_name (runner, job->spec.kind, job->id),
                          heartbeats,
                          g_cancellable_new (),
                          .input_ended = input_ended,
                          .last_contact = dfs_monotonic_time () };
  self->thread = dfs_thread_new ("feeder", feed, self, error);
  if (self->thread == NULL)
    g_clear_pointer (&self, dfs_job_feeder_free);
  return self;
}

void
dfs_job_feeder_free (DfsJobFeeder *self)
{
  dfs_job_close (self->job);
  g_cancellable_cancel (self->stop);
  g_clear_pointer (&self->thread, g_thread_join);
  g_object_unref (self->stop);
  g_clear_error (&self->failure);
  g_free (self->spool);
  g_free (self);
}

gboolean
dfs_job_feeder_check (DfsJobFeeder *self, GError **error)
{
  DFS_LOCK (&self->job->lock);
  return self->failure == NULL || dfs_propagate (error, &self->failure);
}

static gint64
poll_due_at (DfsJobFeeder *self)
{
  return self->next_slot - (self->reply_is_due || input_fits_in_poll (self) ? REQUEST_INTERVAL : 0);
}

gboolean
dfs_job_feeder_begin_poll (DfsJobFeeder *self, gboolean urgent, GString *body,
                           GCancellable *cancellable, GError **error)
{
  DfsJob *job = self->job;
  DFS_LOCK (&job->lock);
  gboolean ok = TRUE;
  self->poll_waits = TRUE;
  while (ok && !urgent && poll_due_at (self) > dfs_monotonic_time ())
    ok = dfs_cond_wait (&job->changed, &job->lock, poll_due_at (self), cancellable, error);
  self->poll_waits = self->reply_is_due = FALSE;
  self->polling = ok;
  if (!urgent)
    take_rate_slot (self);
  if (!ok || !input_fits_in_poll (self))
    return ok;

  gboolean last;
  g_autoptr (GBytes) piece = dfs_job_take_input (job, SMALL_PIECE_BYTES, &last);
  append_small_piece (body, piece);
  g_string_append_printf (body, "dfs_job_feed_first %s %u 0 || return\n", self->spool,
                          ++self->last_piece);
  return TRUE;
}

void
dfs_job_feeder_end_poll (DfsJobFeeder *self)
{
  DFS_LOCK (&self->job->lock);
  self->polling = FALSE;
  self->last_contact = dfs_monotonic_time ();
  g_cond_broadcast (&self->job->changed);
}
