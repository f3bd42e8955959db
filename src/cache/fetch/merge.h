/* Takes what the sandbox reports into the tree, around the changes that are still pending. */
#pragma once

#include "cache/fetch/source.h"
#include "shell/read/listing.h"

typedef struct
{
  gint64 asked_at;
  guint64 epoch;
  gboolean whole_trees;   /* or else only changes */
  gboolean beside_commit; /* so a file may hold pending appends already */
} DfsAsked;

/* @dirs: the nodes that were asked about, each at its place in @paths */
void dfs_merge_listing (const DfsSource *source, DfsListing *listing, GPtrArray *dirs,
                        GPtrArray *paths, DfsAsked asked);
/* Returns %FALSE if @attrs are older than what is known already. */
gboolean dfs_merge_attrs (DfsNode *self, const DfsAttrs *attrs, gint64 asked_at);
/* For a node for which dfs_layers_only_append() holds: the appends move to the new end. */
void dfs_merge_beneath_appends (DfsQueue *queue, DfsNode *node, const DfsAttrs *attrs);
/* Whether @attrs show nothing that the node does not know. */
gboolean dfs_node_matches (DfsNode *self, const DfsAttrs *attrs);
