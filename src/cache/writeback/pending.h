/* A change that has not landed, with the nodes that it concerns. */
#pragma once

#include "cache/journal/segment.h"
#include "cache/tree/tree.h"
#include "shell/write/change.h"

struct DfsPending
{
  DfsChange change;
  /* Referenced, and NULL in a change from an earlier mount. */
  DfsNode *node;
  DfsNode *victim;  /* the node that a rename replaces */
  DfsNode *dirs[2]; /* those whose entries change: the path's, and the source's */
  gint64 made_at;
  guint64 written;  /* to the data files */
  guint64 held_seq; /* the journal's record of a bare truncation that is not queued yet */
  gint64 held_at;
  gint64 emptied_at;       /* by an open with O_TRUNC; these times are monotonic */
  DfsSegment *own_segment; /* nullable: the data file for its further writes */
  GError *rejection;       /* why it must be set aside */
  guint64 name_id;         /* the name that its writes went through */
  /* How far an append has moved, as someone else changed the size of the file beneath it. */
  gint64 shift;
  GList in_queue;
  GList in_moves;
};

/* Takes @path. @node: (nullable) */
DfsPending *dfs_pending_new (DfsChangeKind kind, DfsNode *node, char *path);
void dfs_pending_free (DfsPending *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPending, dfs_pending_free)

/* The file that a change made now would find in the sandbox, once the queue has landed. */
DfsAssumed dfs_node_assume (DfsNode *node);
/* The inode that a change in @dir must find it to have, or 0. A program that has it or a file in it
 * open means this very directory; others mean whichever has its name.
 * @file: (nullable): what the change assumes of a file that is there */
guint64 dfs_dir_assume (DfsNode *dir, const DfsAssumed *file);
/* Sharpens its assumptions with what is known now. It must be the first queued for its node. */
void dfs_pending_update_assumed (DfsPending *self);

/* Marks it as one that cannot land. @cause: (nullable): in place of the errno's own words */
void dfs_pending_reject (DfsPending *self, int number, const char *cause);
gboolean dfs_pending_is_rejected (const DfsPending *self);

/* Whether it is rejected because someone else had taken its path. */
gboolean dfs_pending_lost_its_name (const DfsPending *self);
