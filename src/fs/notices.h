/* Tells the kernel to forget what it keeps of a sandbox's files. */
#pragma once

#include "cache/cache.h"

struct fuse_conn_info;

/* For #DfsCacheOptions, whose data is then the #DfsFs. */
extern const DfsKernelHooks dfs_kernel_hooks;

/* Whether a name can be expired without being dropped, which would break getcwd below it. If not,
 * the kernel must keep none. */
gboolean dfs_notices_can_expire (const struct fuse_conn_info *connection);
