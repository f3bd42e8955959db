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
  double timeout; /* seconds, or 0 */
  gboolean check_session;
  const char *parent; /* see dfs_job_start in start.sh */
  GCancellable *cancellable;
} DfsLaunch;

/* Appends what dfs_job_start needs, and keeps @body within @room. */
gboolean dfs_launch_append (const DfsLaunch *self, GString *body, gsize room, GError **error);
