/* Writes gather in a node's dirty change, which is queued at a close, at a barrier or when it is
 * overdue. The queue's journal must be open. */
#pragma once

#include "cache/writeback/queue.h"

/* How a program came by the file that it changes. */
typedef struct
{
  guint64 name_id;
  gint64 opened_at; /* see DfsAssumed; %DFS_ANY_TIME for a change by name */
} DfsAccess;

/* For a node that is new. @flags: those of open(2) */
void dfs_dirty_create (DfsQueue *queue, DfsNode *node, int flags);
/* For an open with O_TRUNC. */
gboolean dfs_dirty_rewrite (DfsQueue *queue, DfsNode *node, DfsAccess access, GError **error);
gboolean dfs_dirty_truncate (DfsQueue *queue, DfsNode *node, DfsAccess access, guint64 size,
                             GError **error);
/* @append: puts the data at the end, whatever @offset is */
gboolean dfs_dirty_write (DfsQueue *queue, DfsNode *node, DfsAccess access, gboolean append,
                          guint64 offset, const void *data, gsize size, GError **error);
/* Returns %FALSE unless the dirty change gives the file all its content, and so can carry the mode
 * or time that the node is about to get. @flags: HAS_MODE, HAS_MTIME and MTIME_IS_NOW */
gboolean dfs_dirty_carry_attrs (DfsNode *node, DfsChangeFlags flags);

/* Whether the dirty change replaces content. It waits for the file to be closed, so that the old
 * bytes stay until the new are whole. */
gboolean dfs_dirty_is_rewrite (DfsNode *node);
gboolean dfs_dirty_is_bare_truncation (DfsNode *node);

/* Queues the dirty change, if there is one and the node has a path. */
gboolean dfs_dirty_commit (DfsQueue *queue, DfsNode *node, GError **error);
/* @dir: (nullable): all nodes */
gboolean dfs_dirty_commit_below (DfsQueue *queue, DfsNode *dir, GError **error);
/* Commits what has been dirty for long. Returns when to call it again. */
gint64 dfs_dirty_commit_overdue (DfsQueue *queue);
/* Journals a bare truncation without queuing it, for a close that may be the last. If the file is
 * still open a moment later, the journal forgets it again. */
gboolean dfs_dirty_hold (DfsQueue *queue, DfsNode *node, GError **error);
void dfs_dirty_drop (DfsQueue *queue, DfsNode *node);
/* For a node that is losing its last name. */
void dfs_dirty_orphan (DfsQueue *queue, DfsNode *node);
