/* The steps of a live check that run commands. */
#pragma once

#include "cli/live/trial.h"

gboolean dfs_step_exec (DfsTrial *trial, GError **error);
gboolean dfs_step_stdin (DfsTrial *trial, GError **error);
gboolean dfs_step_network (DfsTrial *trial, GError **error);
