/* The steps of a live check that make, change and delete things at the provider. A request that
 * makes something is never interrupted: what it made could then appear after the clean-up. */
#pragma once

#include "cli/live/trial.h"

/* How long the trial's sandboxes live if it is killed: at first, and after the step that moves it.
 */
#define DFS_TRIAL_TTL (20 * 60)
#define DFS_TRIAL_MOVED_TTL (30 * 60)

gboolean dfs_step_connect (DfsTrial *trial, GError **error);
gboolean dfs_step_create (DfsTrial *trial, GError **error);
gboolean dfs_step_list (DfsTrial *trial, GError **error);
gboolean dfs_step_move_ttl (DfsTrial *trial, GError **error);
gboolean dfs_step_snapshot (DfsTrial *trial, GError **error);
gboolean dfs_step_restore (DfsTrial *trial, GError **error);
gboolean dfs_step_fork (DfsTrial *trial, GError **error);
gboolean dfs_step_pause (DfsTrial *trial, GError **error);
gboolean dfs_step_resume (DfsTrial *trial, GError **error);
/* Deletes all that the others may have made. The error names whatever stays. */
gboolean dfs_step_delete (DfsTrial *trial, GError **error);
