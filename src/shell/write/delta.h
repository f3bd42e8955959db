/* Uploads only those parts of a plan's data that a file in the sandbox does not hold already. The
 * sandbox puts the data together and checks it, before any step runs. */
#pragma once

#include "shell/write/plan.h"

typedef struct
{
  char *path; /* nullable */
  guint64 size;
} DfsBasis;

/**
 * dfs_delta_upload:
 * @offset: where in its file the data belongs, and so roughly where to look in @basis
 * @out_script_position: where the script starts in what was uploaded
 *
 * In place of dfs_plan_upload().
 */
gboolean dfs_delta_upload (DfsPlan *plan, DfsRemote *remote, const DfsBasis *basis, guint64 offset,
                           DfsUpload *upload, guint64 *out_script_position,
                           GCancellable *cancellable, GError **error);
