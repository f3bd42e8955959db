/* An open ctl or .ctl file: it cuts writes into lines, and reads give results. */
#pragma once

#include "fs/request.h"

gboolean dfs_ctl_open (DfsRequest *request, GCancellable *cancellable, GError **error);
