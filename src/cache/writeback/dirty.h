/* Writes gather in a node's dirty change, which is queued at a close, at a barrier or when it is
 * overdue. The queue's journal must be open. */
#pragma once

#include "cache/writeback/queue.h"

/* @kind: %DFS_CHANGE_APPEND puts the data at the end, whatever @offset is */
gboolean dfs_dirty_write (DfsQueue *queue, DfsNode *node, DfsChangeKind kind, guint64 offset,
                          const void *data, gsize size, GError **error);
gboolean dfs_dirty_truncate (DfsQueue *queue, DfsNode *node, guint64 size, GError **error);

/* Whether the dirty change replaces content. It waits for the file to be closed, so that the old
 * bytes stay until the new are whole. */
gboolean dfs_dirty_is_rewrite (DfsNode *node);
gboolean dfs_dirty_is_bare_truncation (DfsNode *node);
/* Whether it makes a new file, with the node's mode, and renames it into place. */
gboolean dfs_dirty_is_staged (DfsNode *node);

/* Queues the dirty change, if there is one and the node has a path. */
gboolean dfs_dirty_commit (DfsQueue *queue, DfsNode *node, GError **error);
/* @dir: (nullable): all nodes */
gboolean dfs_dirty_commit_below (DfsQueue *queue, DfsNode *dir, GError **error);
/* Commits what has been dirty for long. Returns when to call it again. */
gint64 dfs_dirty_commit_overdue (DfsQueue *queue);
/* Journals a bare truncation without queuing it. */
gboolean dfs_dirty_hold (DfsQueue *queue, DfsNode *node, GError **error);
void dfs_dirty_drop (DfsQueue *queue, DfsNode *node);
/* For a node that is losing its last name. */
void dfs_dirty_orphan (DfsQueue *queue, DfsNode *node);
