/* Asks where a sparse file has data. */
#pragma once

#include "shell/record.h"

typedef struct
{
  guint64 start;
  guint64 end;
} DfsRange;

/**
 * dfs_ask_data_ranges:
 * @out_attrs: the file's, from afterwards; zeros if it has gone
 *
 * Returns: (transfer full) (element-type DfsRange): in order. If the sandbox cannot tell, that is
 *   one range with no end.
 */
GArray *dfs_ask_data_ranges (DfsRemote *remote, DfsProbe *probe, const char *path,
                             DfsAttrs *out_attrs, GCancellable *cancellable, GError **error);
