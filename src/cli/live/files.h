/* The steps of a live check that move files, by the same code as a mount. A command in the sandbox
 * is the other side of each, so that two faults cannot cancel out. */
#pragma once

#include "cli/live/trial.h"

gboolean dfs_step_write_tree (DfsTrial *trial, GError **error);
gboolean dfs_step_read_tree (DfsTrial *trial, GError **error);
gboolean dfs_step_write_large_file (DfsTrial *trial, GError **error);
gboolean dfs_step_read_large_file (DfsTrial *trial, GError **error);
