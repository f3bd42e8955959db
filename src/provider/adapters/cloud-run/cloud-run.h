/* Cloud Run sandboxes, through the binary that the service puts in its container. */
#pragma once

#include "provider/provider.h"

extern const DfsAdapter dfs_adapter_cloud_run;
