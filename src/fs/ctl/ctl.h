/* An open ctl or .ctl file: it cuts writes into lines, and reads give results. */
#pragma once

#include "fs/request.h"

/* Replies to an open. @sandbox is %NULL for a pool's .ctl. Returns %TRUE. */
gboolean dfs_ctl_open (DfsRequest *request, const char *pool, DfsSandbox *sandbox);
