/* Turns a list of changes into the steps of a batch. */
#pragma once

#include "shell/plan.h"

typedef struct
{
  DfsChange *const *changes;
  guint count;
  /* A run of changes becomes one tar or one rm where it can, and the batch ends at its first
   * failure. Otherwise each change has its own step, and one that fails holds up only those that
   * depend on it. */
  gboolean grouped;
  GHashTable *dir_times; /* a directory's path to the mtime, a gint64, that it should end with */
} DfsBatchSpec;

/* The changes must outlive the plan. */
DfsPlan *dfs_plan_batch (DfsProbe *probe, const DfsBatchSpec *spec);
