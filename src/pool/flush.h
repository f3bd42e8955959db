/* Gets pending changes out of pools that are about to close. Each @pools is an array of DfsPool. */
#pragma once

#include <glib.h>

/* Sends what is pending now, in parallel, for up to retry_timeout. Later changes do not count.
 * Returns: (transfer container) (element-type DfsPool): those that could not */
GPtrArray *dfs_flush (GPtrArray *pools);

/* Gives programs that are in the middle of writing a file up to a second to close it. */
void dfs_flush_wait_quiet (GPtrArray *pools);

/* After the close, this counts the journals that still hold changes. */
guint dfs_count_pending (GPtrArray *pools);
