#include "cli/launch/capture.h"

#include "cli/streams.h"

struct DfsCapture
{
  DfsOutput *output[DFS_N_STREAMS];
  gboolean truncated;
};

DfsCapture *
dfs_capture_new (void)
{
  DfsCapture *self = g_new0 (DfsCapture, 1);
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    self->output[stream] = dfs_output_new (g_get_tmp_dir ());
  return self;
}

void
dfs_capture_free (DfsCapture *self)
{
  for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
    dfs_output_unref (self->output[stream]);
  g_free (self);
}

void
dfs_capture_append (DfsStream stream, const void *bytes, gsize size, gpointer data)
{
  DfsCapture *self = data;
  gsize kept = MIN (size, DFS_JOB_KEPT_BYTES - dfs_output_get_size (self->output[stream]));
  if (kept > 0)
    dfs_output_append (self->output[stream], bytes, kept);
  self->truncated = self->truncated || kept < size;
}

gboolean
dfs_capture_print (DfsCapture *self, json_object *result)
{
  gboolean ok = dfs_json_get_bool (result, "ok");
  if (ok && self->truncated)
    dfs_json_set_bool (result, "truncated", TRUE);
  return dfs_stdout_print_reply (dfs_reply_new (result, ok ? self->output : NULL));
}
