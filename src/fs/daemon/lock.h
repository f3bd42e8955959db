/* One mount at a time holds a state directory's journal: it has a flock on mount.lock, which says
 * {"version":1,"pid":…,"mountpoint":…,"drain_seconds":…}. */
#pragma once

#include "fs/daemon/options.h"

/* Waits for a daemon that is unmounted and still sending, and fails if the holder is mounted.
 * Holds the lock until the process ends. */
gboolean dfs_lock_state_dir (const DfsOptions *options, GError **error);
