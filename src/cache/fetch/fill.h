/* Fills the chunks with fetched data, and never mixes the content of two files in one node. */
#pragma once

#include "cache/fetch/source.h"
#include "shell/read/read.h"

#define DFS_SMALL_FILE_BYTES ((gsize) 256 * 1024)

/**
 * dfs_fill_chunks:
 * @name_id: the name through which @content was read
 *
 * Returns: %FALSE if the file that the node stands for is no longer there to be read
 */
gboolean dfs_fill_chunks (DfsQueue *queue, DfsNode *node, guint64 name_id, guint64 first_chunk,
                          guint chunks, const DfsContent *content, gint64 asked_at);

/* The next lookup of that name gives a new node. */
void dfs_fill_lose_name (DfsNode *node, guint64 name_id);

/* A small file costs as much to check as to fetch. So once the cache has dropped some of it, it
 * counts as never fetched, and can come with its neighbours. */
void dfs_fill_forget_if_evicted (DfsNode *node);
