/* The shell text that starts a job in a spool. */
#pragma once

#include "job/private.h"

typedef struct
{
  DfsRunner *runner;
  DfsProbe *probe;
  DfsJob *job;
  GBytes *input;
  gboolean whole_input;
  double timeout;       /* seconds, or 0 */
  guint reader_timeout; /* seconds with no heartbeat until the reader is gone; 0 on a stream */
  GCancellable *cancellable;
} DfsLaunch;

/* Appends what dfs_job_start needs, and keeps @body within @room. */
gboolean dfs_launch_append (const DfsLaunch *self, GString *body, gsize room, GError **error);
