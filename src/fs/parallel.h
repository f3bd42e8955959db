/* By default the kernel sends one lookup at a time for each directory, and the others cannot even
 * be killed while they queue. */
#pragma once

#include "fs/request.h"

/* Call it after mounting and before serving. Does nothing where libfuse leaves no way to ask. */
void dfs_ask_for_parallel_lookups (DfsFs *fs);
