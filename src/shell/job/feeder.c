/* A running job's input goes in numbered pieces, so that each arrives once and in order. */
#include "shell/job/private.h"

#include "base/backoff.h"
#include "base/thread.h"

#define FIRST_PAUSE DFS_MILLISECONDS (50)
#define LONGEST_PAUSE DFS_SECONDS (2)

struct DfsJobFeeder
{
  DfsRunner *runner;
  DfsProbe *probe;
  DfsJob *job;
  GCancellable *stop;
  GThread *thread;
  GError *failure; /* under the job's lock */
};

/* @data: (nullable): %NULL only asks again about a piece that has arrived */
static char *
offer_piece (DfsJobFeeder *self, GBytes *data, guint number, gboolean last, GError **error)
{
  g_autoptr (GString) body = g_string_new ("dfs_job_unpack() {\n");
  if (data != NULL
      && !dfs_runner_append_upload (self->runner, self->probe, body, data,
                                    dfs_runner_control_room (self->runner), self->stop, error))
    return NULL;
  g_autofree char *name = dfs_runner_spool_name (self->runner, self->job->id);
  g_string_append_printf (body, "dfs_unpack \"$1/in.$2.new\"\n}\ndfs_job_feed %s %u %d", name,
                          number, last);
  return dfs_runner_control (self->runner, self->probe, body->str, self->stop, error);
}

/* Returns once the job has read all but the latest pieces, so that its spool stays small. */
static gboolean
send_piece (DfsJobFeeder *self, GBytes *data, guint number, gboolean *inout_last, GError **error)
{
  guint refusals = 0;
  for (int attempt = 1;;)
    {
      g_autofree char *word = offer_piece (self, data, number, *inout_last, error);
      if (word == NULL)
        return FALSE;
      *inout_last |= g_str_equal (word, "gone");
      if (g_str_equal (word, "ok") || g_str_equal (word, "gone"))
        return TRUE;
      if (g_str_equal (word, "busy"))
        {
          data = NULL;
          if (!dfs_sleep (dfs_backoff (++refusals, FIRST_PAUSE, LONGEST_PAUSE), self->stop, error))
            return FALSE;
        }
      else if (!g_str_equal (word, "damaged") || attempt++ == DFS_JOB_MAX_ATTEMPTS)
        return dfs_runner_fail (word, error);
    }
}

static gpointer
feed (gpointer data)
{
  DfsJobFeeder *self = data;
  GError *failure = NULL;
  gboolean last = FALSE;
  /* Piece 0 went with the request that started the job. */
  for (guint number = 1; !last && dfs_job_wait_for_input (self->job); number++)
    {
      g_autoptr (GBytes) piece = dfs_job_take_input (self->job, &last);
      if (!send_piece (self, piece, number, &last, &failure))
        break;
    }
  dfs_job_close (self->job);
  DFS_LOCK (&self->job->lock);
  self->failure = failure;
  return NULL;
}

DfsJobFeeder *
dfs_job_feeder_start (DfsRunner *runner, DfsProbe *probe, DfsJob *job, GError **error)
{
  DfsJobFeeder *self = g_new (DfsJobFeeder, 1);
  *self = (DfsJobFeeder){ runner, dfs_probe_ref (probe), job, g_cancellable_new (), NULL, NULL };
  self->thread = dfs_thread_new ("feeder", feed, self, error);
  if (self->thread == NULL)
    g_clear_pointer (&self, dfs_job_feeder_free);
  return self;
}

gboolean
dfs_job_feeder_check (DfsJobFeeder *self, GError **error)
{
  DFS_LOCK (&self->job->lock);
  return self->failure == NULL || dfs_propagate (error, &self->failure);
}

void
dfs_job_feeder_free (DfsJobFeeder *self)
{
  dfs_job_close (self->job);
  g_cancellable_cancel (self->stop);
  g_clear_pointer (&self->thread, g_thread_join);
  g_object_unref (self->stop);
  dfs_probe_unref (self->probe);
  g_clear_error (&self->failure);
  g_free (self);
}
