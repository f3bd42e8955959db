#include "shell/write/early-upload.h"

#include "base/thread.h"

enum
{
  MIN_BYTES = 512 * 1024,
  MAX_BYTES = 16 * 1024 * 1024, /* a stream's piece, so that writing never waits for the link */
};

struct DfsEarlyUpload
{
  DfsPlan *plan;
  guint wanted; /* parts */
  DfsUpload *upload;
  GThread *thread;
  gint stopping; /* atomic */

  /* The thread's, while it runs. */
  guint written;
  gboolean failed;
};

static gpointer
run (gpointer data)
{
  DfsEarlyUpload *self = data;
  while (self->written < self->wanted && !self->failed && !g_atomic_int_get (&self->stopping))
    self->failed = !dfs_plan_upload_part (self->plan, self->written++, self->upload, NULL);
  if (!self->failed && !g_atomic_int_get (&self->stopping))
    dfs_upload_send_when_idle (self->upload);
  return NULL;
}

DfsEarlyUpload *
dfs_early_upload_start (DfsRemote *remote, DfsProbe *probe, const DfsBatchSpec *spec,
                        GCancellable *cancellable)
{
  g_autoptr (DfsPlan) plan = dfs_plan_batch (probe, spec);
  guint wanted = dfs_plan_count_stable_parts (plan, MIN_BYTES, MAX_BYTES);
  if (wanted == 0)
    return NULL;
  DfsEarlyUpload *self = g_new (DfsEarlyUpload, 1);
  *self = (DfsEarlyUpload){ g_steal_pointer (&plan), wanted,
                            .upload = dfs_upload_new (remote, probe, cancellable) };
  self->thread = dfs_thread_new ("early-upload", run, self, NULL);
  return self;
}

void
dfs_early_upload_stop (DfsEarlyUpload *self)
{
  g_atomic_int_set (&self->stopping, TRUE);
  dfs_upload_stop_waiting (self->upload);
  g_clear_pointer (&self->thread, g_thread_join);
}

void
dfs_early_upload_free (DfsEarlyUpload *self)
{
  g_clear_pointer (&self->upload, dfs_upload_free);
  dfs_plan_free (self->plan);
  g_free (self);
}

DfsUpload *
dfs_early_upload_take (DfsEarlyUpload *self, DfsPlan *plan, guint *out_parts)
{
  if (self->failed || !dfs_plans_start_alike (self->plan, plan, self->written))
    return NULL;
  *out_parts = self->written;
  return g_steal_pointer (&self->upload);
}
