/* Each call is a command of its own, and bytes travel as base64 with a checksum. */
#pragma once

#include "shell/transport/transport.h"

DfsTransport *dfs_one_shot_transport_new (DfsGate *gate);
