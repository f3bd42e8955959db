/* What code outside the cache knows of a node. A pointer is aligned to 8 bytes, names one file for
 * life, and keeps its cache alive. */
#pragma once

#include <glib.h>

typedef struct DfsNode DfsNode;

/* Drops what the kernel caches of the node's data, and makes it send mapped pages that are dirty.
 * Called with no lock held; may block. */
typedef void (*DfsInvalidateFunc) (DfsNode *node, gpointer data);

DfsNode *dfs_node_ref (DfsNode *self);
void dfs_node_unref (DfsNode *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsNode, dfs_node_unref)
