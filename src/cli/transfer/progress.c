#include "cli/transfer/progress.h"

#include <stdio.h>

#include "base/thread.h"
#include "base/wait.h"

#define INTERVAL DFS_MILLISECONDS (250)

struct DfsProgress
{
  const DfsTally *tally;
  gint64 started;
  GCancellable *stop;
  GThread *thread; /* nullable */
};

static void
draw (DfsProgress *self, const char *ending)
{
  guint64 files = self->tally->files;
  guint64 bytes = self->tally->bytes;
  double seconds = (double) MAX (dfs_monotonic_time () - self->started, 1) / G_USEC_PER_SEC;
  g_autofree char *size = g_format_size (bytes);
  g_autofree char *rate = g_format_size ((guint64) ((double) bytes / seconds));
  fprintf (stderr, "\r%" G_GUINT64_FORMAT " file%s, %s, %s/s\033[K%s", files, files == 1 ? "" : "s",
           size, rate, ending);
}

static gpointer
keep_drawing (gpointer data)
{
  DfsProgress *self = data;
  while (dfs_sleep (INTERVAL, self->stop, NULL))
    draw (self, "");
  return NULL;
}

DfsProgress *
dfs_progress_start (const DfsTally *tally)
{
  if (!isatty (STDERR_FILENO))
    return NULL;
  DfsProgress *self = g_new (DfsProgress, 1);
  *self = (DfsProgress){ tally, dfs_monotonic_time (), g_cancellable_new (), NULL };
  self->thread = dfs_thread_new ("progress", keep_drawing, self, NULL);
  return self;
}

void
dfs_progress_end (DfsProgress *self)
{
  g_cancellable_cancel (self->stop);
  g_clear_pointer (&self->thread, g_thread_join);
  draw (self, "\n");
  g_object_unref (self->stop);
  g_free (self);
}
