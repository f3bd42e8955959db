/* FUSE notifications, which invalidate what the kernel has cached of a sandbox's files. */
#pragma once

#include "cache/cache.h"

struct fuse_conn_info;

/* For #DfsCacheOptions, whose data is then the #DfsFs. */
extern const DfsKernelHooks dfs_kernel_hooks;

/* Whether the kernel can expire a dentry without dropping it, which would break getcwd below it. If
 * it cannot, we must not let it cache names. */
gboolean dfs_notices_can_expire (const struct fuse_conn_info *connection);
