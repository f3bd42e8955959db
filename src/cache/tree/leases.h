/* A lease lets the kernel keep a node's name and attributes for a time, and so spares a trip to us
 * at each use. It ends early when the tree learns better. */
#pragma once

#include "cache/tree/tree.h"

/* Returns how long the lease runs, which is 0 if the node can have none. @until: monotonic */
gint64 dfs_node_grant_lease (DfsNode *self, gint64 until);
/* For attributes that have changed. The name's lease runs on. */
void dfs_node_drop_leased_attrs (DfsNode *self);
/* For a node that the kernel knows to have lost its last name. */
void dfs_node_forget_lease (DfsNode *self);

/* These drop attributes at once, and expire names soon. */
void dfs_node_end_lease (DfsNode *self);
/* Likewise, but the lease stands, as the kernel takes it along in a rename. */
void dfs_node_expire_names (DfsNode *self);
void dfs_dir_end_leases (DfsNode *dir);
void dfs_tree_end_leases (DfsTree *self);
/* Returns once those names have expired, and releases the lock meanwhile. No call on a file may use
 * it: the kernel holds a directory for that call, and needs it to expire a name. */
void dfs_tree_await_lease_ends (DfsTree *self);

/* While more calls have said %TRUE than %FALSE, no lease is granted. */
void dfs_tree_bar_leases (DfsTree *self, gboolean bar);
