/* Turns a list of changes into the steps of a batch. */
#pragma once

#include "shell/write/delta.h"
#include "shell/write/stamps.h"

typedef struct DfsEarlyUpload DfsEarlyUpload;

typedef struct
{
  DfsChange *const *changes;
  guint count;
  /* A run of changes becomes one tar, rm or chmod where it can, and the batch ends at its first
   * failure. Otherwise each change has its own step, and one that fails holds up only those that
   * depend on it. */
  gboolean grouped;
  GArray *dir_times; /* of DfsStamp: what directories should end with */
  DfsBasis basis;    /* only for a change that is alone */
  /* Likewise: the scratch space has no room for its data, so that goes into its file's folder. */
  gboolean beside_target;
  DfsEarlyUpload *early; /* nullable: may have the start of its data */
} DfsBatchSpec;

/* The changes must outlive the plan. */
DfsPlan *dfs_plan_batch (DfsProbe *probe, const DfsBatchSpec *spec);
