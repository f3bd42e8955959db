/* Answers the `differently` command on mount.sock. */
#pragma once

#include "pool/pools.h"

typedef struct DfsListener DfsListener;

/* The caller holds the state directory's lock. @pools must outlive the result. */
DfsListener *dfs_listener_new (DfsPools *pools, const char *state_dir, GError **error);
/* Cancels the requests that are running, and waits for them. */
void dfs_listener_free (DfsListener *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsListener, dfs_listener_free)
