/* Takes fetched data into the chunks, so that a node's content is never that of two files. */
#pragma once

#include "cache/fetch/source.h"
#include "shell/read/read.h"

#define DFS_SMALL_FILE_BYTES ((gsize) 256 * 1024)

/**
 * dfs_store_content:
 * @name_id: the name through which @content was read
 *
 * Returns: %FALSE if the file that the node stands for is no longer there to be read
 */
gboolean dfs_store_content (DfsQueue *queue, DfsNode *node, guint64 name_id, guint64 first_chunk,
                            guint chunks, const DfsContent *content, gint64 asked_at);

/* The next lookup of that name gives a new node. */
void dfs_store_lose_name (DfsNode *node, guint64 name_id);

/* A small file costs as much to check as to fetch. So once the cache has dropped some of it, it
 * counts as never fetched, and can come with its neighbours. */
void dfs_store_forget_if_evicted (DfsNode *node);
