/* A libfuse 3.18 that was built without statx(), as conda-forge's is, never answers the kernel's
 * STATX request. Node, `stat` and whatever else asks for a birth time would hang for good. */
#pragma once

#include "fs/request.h"

/* Makes libfuse answer ENOSYS, after which the kernel sends GETATTR instead. Call it after mounting
 * and before serving. */
void dfs_decline_statx (DfsFs *fs);
