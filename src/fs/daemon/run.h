/* The daemon's life between the mount and the unmount, and its signals. */
#pragma once

#include "fs/fs.h"

/* Mounts, serves until an unmount, SIGTERM or SIGINT, and unmounts. SIGHUP reloads @pools. */
gboolean dfs_daemon_run (DfsFs *fs, DfsPools *pools, GError **error);
