/* A first push would send each file twice: by itself, and in the history's pack. So git in the
 * sandbox takes from the pack those that equal their blobs; see dfs_check_out in push.sh. */
#pragma once

#include "cli/project/source.h"
#include "cli/transfer/packer.h"

/* Adds the lists for that to @packer, which must have the whole history.
 * Returns: (transfer container): those of @paths that must still be sent */
GPtrArray *dfs_checkout_pack (DfsSource *source, GPtrArray *paths, DfsPacker *packer,
                              GCancellable *cancellable, GError **error);
