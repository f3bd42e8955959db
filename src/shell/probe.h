/* Reads what probe.sh prints. */
#pragma once

#include "shell/remote.h"

/* No file whose name starts so is shown or can be made: they are our scratch files. */
#define DFS_RESERVED_PREFIX ".differently~"

/* @session: the name that the script was given */
DfsProbe *dfs_probe_parse (GBytes *reply, const char *session, GError **error);

/* Returns: (transfer full) (nullable): the probe in the sandbox's record, which may be stale */
DfsProbe *dfs_probe_load (DfsGate *gate);
/* Does nothing unless the sandbox has a record. A failure costs only a later request. */
void dfs_probe_store (DfsProbe *self, DfsGate *gate);
