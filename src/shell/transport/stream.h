/* Calls go to shells that are kept open, and bytes travel as they are. It needs %DFS_CAN_STREAM. */
#pragma once

#include "shell/transport/transport.h"

DfsTransport *dfs_stream_transport_new (DfsGate *gate);
