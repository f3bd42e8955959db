/* A link over a polled job, which runs on a thread of its own. */
#include "base/thread.h"
#include "cli/transfer/link.h"

enum
{
  FIRST_INPUT_BYTES = 2 << 20, /* with this much input the job starts, although more will come */
  MAX_QUEUED_BYTES = 8 << 20,
  KEPT_BYTES = 4096,
  NO_TIMEOUT_SECONDS = 7 * 24 * 3600, /* in place of the pool's execTimeout */
};

typedef struct
{
  DfsLink parent;
  DfsSandbox *sandbox;
  DfsJob *job;
  GCancellable *stop;
  GThread *thread;

  GMutex lock; /* guards the rest */
  GCond changed;
  gsize awaited_bytes; /* of input, until the job starts */
  GQueue output;       /* of GBytes */
  gsize queued_bytes;
  gboolean closing;
  GError *end; /* why no more output will come */
} JobLink;

static void
count_input (JobLink *self, gsize size)
{
  DFS_LOCK (&self->lock);
  self->awaited_bytes -= MIN (size, self->awaited_bytes);
  g_cond_broadcast (&self->changed);
}

static gboolean
link_send (DfsLink *link, const void *bytes, gsize size, GCancellable *cancellable)
{
  JobLink *self = (JobLink *) link;
  g_autoptr (GBytes) piece = g_bytes_new (bytes, size);
  gboolean fed = dfs_job_feed (self->job, piece, cancellable, NULL);
  count_input (self, size);
  return fed;
}

static void
link_end_input (DfsLink *link, GCancellable *cancellable)
{
  JobLink *self = (JobLink *) link;
  dfs_job_feed (self->job, NULL, cancellable, NULL);
  count_input (self, G_MAXSIZE);
}

static void
queue_output (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  JobLink *self = data;
  DFS_LOCK (&self->lock);
  while (self->queued_bytes > MAX_QUEUED_BYTES && !self->closing)
    g_cond_wait (&self->changed, &self->lock);
  if (stream != DFS_STDOUT || size == 0 || self->closing)
    return;
  g_queue_push_tail (&self->output, g_bytes_new (bytes, size));
  self->queued_bytes += size;
  g_cond_broadcast (&self->changed);
}

static GBytes *
link_receive (DfsLink *link, GCancellable *cancellable, GError **error)
{
  JobLink *self = (JobLink *) link;
  if (g_cancellable_set_error_if_cancelled (cancellable, error))
    return NULL;
  DFS_LOCK (&self->lock);
  while (g_queue_is_empty (&self->output) && self->end == NULL)
    if (!dfs_cond_wait (&self->changed, &self->lock, DFS_FOREVER, cancellable, error))
      return NULL;
  GBytes *bytes = g_queue_pop_head (&self->output);
  if (bytes == NULL)
    g_propagate_error (error, g_error_copy (self->end));
  else
    self->queued_bytes -= g_bytes_get_size (bytes);
  g_cond_broadcast (&self->changed);
  return bytes;
}

static gboolean
await_input (JobLink *self)
{
  DFS_LOCK (&self->lock);
  while (self->awaited_bytes > 0 && !self->closing)
    g_cond_wait (&self->changed, &self->lock);
  return !self->closing;
}

static gpointer
run (gpointer data)
{
  JobLink *self = data;
  GError *end = NULL;
  DfsJobResult result;
  if (await_input (self) && dfs_sandbox_run (self->sandbox, self->job, self->stop, &end)
      && dfs_job_get_result (self->job, &result))
    dfs_fail (&end, DFS_ERROR_SANDBOX_FAILED,
              "Check that the sandbox has free memory, and room in its /tmp",
              "The transfer's script ended early, with exit code %d", result.exit_code);
  DFS_LOCK (&self->lock);
  self->end = end;
  g_cond_broadcast (&self->changed);
  return NULL;
}

static void
link_close (DfsLink *link, gboolean ended)
{
  g_autofree JobLink *self = (JobLink *) link;
  g_mutex_lock (&self->lock);
  self->closing = TRUE;
  g_cond_broadcast (&self->changed);
  g_mutex_unlock (&self->lock);
  if (!ended)
    g_cancellable_cancel (self->stop);
  g_clear_pointer (&self->thread, g_thread_join);
  g_clear_pointer (&self->job, dfs_job_unref);
  g_queue_clear_full (&self->output, (GDestroyNotify) g_bytes_unref);
  g_clear_error (&self->end);
  g_object_unref (self->stop);
  g_cond_clear (&self->changed);
  g_mutex_clear (&self->lock);
}

DfsLink *
dfs_job_link_open (DfsSandbox *sandbox, const char *script, gboolean interactive, GError **error)
{
  JobLink *self = g_new (JobLink, 1);
  *self = (JobLink){ { link_send, link_end_input, link_receive, link_close },
                     .sandbox = sandbox,
                     .stop = g_cancellable_new (),
                     .awaited_bytes = interactive ? 0 : FIRST_INPUT_BYTES };
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  DfsProvider *provider = dfs_remote_get_transport (dfs_sandbox_get_remote (sandbox))->provider;
  const DfsJobSpec spec = {
    .command = script,
    .open_input = TRUE,
    .timeout = provider->config->exec_timeout > 0 ? NO_TIMEOUT_SECONDS : 0,
    .kept_bytes = KEPT_BYTES,
    .output = queue_output,
    .output_data = self,
    .internal = TRUE,
  };
  self->job = dfs_job_new (&spec, error);
  self->thread = self->job != NULL ? dfs_thread_new ("transfer", run, self, error) : NULL;
  if (self->thread != NULL)
    return &self->parent;
  link_close (&self->parent, FALSE);
  return NULL;
}
