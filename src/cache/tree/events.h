/* What listings show that someone else has changed, kept for the programs that watch. */
#pragma once

#include "cache/tree/tree.h"

gboolean dfs_node_is_watched (DfsNode *self);
/* Does nothing in a tree with no watch. */
void dfs_dir_note_event (DfsNode *dir, const char *name, DfsNode *node, DfsEventKind kind);
/* For each of its names. */
void dfs_node_note_event (DfsNode *self, DfsEventKind kind);
/* Notes all that is in a directory as made, now or when it is listed. */
void dfs_dir_note_contents (DfsNode *dir);
/* Returns: (transfer full) (nullable) (element-type DfsEvent) */
GArray *dfs_tree_take_events (DfsTree *self);
