/* The steps that test the tunnel and the proxy. They reach only a listener of their own on this
 * machine's loopback. */
#pragma once

#include "cli/live/trial.h"

gboolean dfs_step_tunnel (DfsTrial *trial, GError **error);
gboolean dfs_step_refused_host (DfsTrial *trial, GError **error);
