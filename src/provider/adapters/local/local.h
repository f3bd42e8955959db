/* Sandboxes on this machine: a folder and its subprocesses. */
#pragma once

#include "provider/provider.h"

extern const DfsAdapter dfs_adapter_local;
