#include "job/screen/viewer.h"

#include "base/linked-cancellable.h"
#include "job/screen/replay.h"
#include "job/tied.h"

#include "job/screen/replay.sh.h"

enum
{
  MAX_REPLY_BYTES = 32 << 20, /* the log, a checkpoint, and the part that is being written */
  MAX_PREAMBLE_BYTES = 64 << 10,
  COMPRESSED_BYTES = 16 << 10,
};

typedef struct
{
  DfsRunner *runner;
  DfsProbe *probe;
  DfsJob *job;
  const char *link;
  DfsOutputFunc output; /* the job's own */
  gpointer output_data;
  GCancellable *stop;
  GString *preamble; /* until the line with the offset has come */
  GError *failure;
} Viewer;

static GBytes *
fetch (Viewer *self, guint64 end)
{
  if (end == 0)
    return g_bytes_new_static ("0\n\n", 3);
  g_autofree char *body = g_strdup_printf ("dfs_replay %s %" G_GUINT64_FORMAT, self->link, end);
  DfsCall call = { .script = replay_sh,
                   .body = body,
                   .compress = end > COMPRESSED_BYTES,
                   .max_size = MAX_REPLY_BYTES };
  return dfs_remote_call (self->runner->remote, self->probe, &call, self->stop, &self->failure);
}

/* A failure only makes the next entry slower. */
static void
store_checkpoint (Viewer *self, GBytes *checkpoint, guint64 end)
{
  GString *text = g_string_new (NULL);
  g_string_printf (text, "1 %" G_GUINT64_FORMAT "\n", end);
  g_string_append_len (text, g_bytes_get_data (checkpoint, NULL),
                       (gssize) g_bytes_get_size (checkpoint));
  g_autoptr (GBytes) file = g_string_free_to_bytes (text);
  g_autofree char *call = g_strconcat ("dfs_store_checkpoint ", self->link, NULL);
  g_free (dfs_runner_call (self->runner, replay_sh, file, call, self->stop, NULL));
}

static gboolean
draw (Viewer *self, guint64 end)
{
  g_autoptr (GBytes) reply = fetch (self, end);
  g_auto (DfsReplay) replay = { 0 };
  if (reply == NULL
      || !dfs_replay_render (reply, end, dfs_job_get_size (self->job), &replay, self->stop,
                             &self->failure))
    return FALSE;
  if (replay.checkpoint != NULL)
    store_checkpoint (self, replay.checkpoint, end);
  self->output (DFS_STDOUT, g_bytes_get_data (replay.drawing, NULL),
                g_bytes_get_size (replay.drawing), self->output_data);
  return TRUE;
}

/* The sandbox's shell may print something of its own before the line. */
static void
take_preamble (Viewer *self, const void *bytes, gsize size)
{
  GString *text = g_string_append_len (self->preamble, bytes, (gssize) size);
  const char *line = memmem (text->str, text->len, self->job->id, DFS_JOB_ID_DIGITS);
  const char *newline = line != NULL ? strchr (line, '\n') : NULL;
  if (newline == NULL && text->len > MAX_PREAMBLE_BYTES)
    dfs_fail (&self->failure, DFS_ERROR_PROTOCOL, NULL, "The named shell cannot be entered");
  if (newline == NULL || !draw (self, g_ascii_strtoull (line + DFS_JOB_ID_DIGITS, NULL, 10)))
    return;
  gsize rest = text->len - (newline + 1 - text->str);
  if (rest > 0)
    self->output (DFS_STDOUT, newline + 1, rest, self->output_data);
  g_string_free (g_steal_pointer (&self->preamble), TRUE);
}

static void
on_output (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  Viewer *self = data;
  if (self->preamble == NULL)
    self->output (stream, bytes, size, self->output_data);
  else if (stream == DFS_STDOUT && self->failure == NULL)
    take_preamble (self, bytes, size);
  if (self->failure != NULL)
    g_cancellable_cancel (self->stop);
}

gboolean
dfs_viewer_run (DfsRunner *runner, DfsProbe *probe, DfsJob *job, const char *link,
                const char *script, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsLinkedCancellable) stop =
      dfs_linked_cancellable_new (cancellable, NULL, DFS_FOREVER);
  Viewer self = { runner,
                  probe,
                  job,
                  link,
                  job->spec.output,
                  job->spec.output_data,
                  dfs_linked_cancellable_get (stop),
                  g_string_new (NULL),
                  NULL };
  job->spec.output = on_output;
  job->spec.output_data = &self;
  g_autoptr (GError) failure = NULL;
  gboolean ended = dfs_tied_run (runner, job, script, self.stop, &failure);
  job->spec.output = self.output;
  job->spec.output_data = self.output_data;
  if (self.preamble != NULL)
    g_string_free (self.preamble, TRUE);
  if (self.failure != NULL)
    return dfs_propagate (error, &self.failure);
  return ended || dfs_propagate (error, &failure);
}
