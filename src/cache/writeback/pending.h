/* A change that has not landed, with the nodes that it concerns. */
#pragma once

#include "cache/tree/tree.h"
#include "shell/change.h"

struct DfsPending
{
  DfsChange change;
  /* Referenced, and NULL in a change from an earlier mount. */
  DfsNode *node;
  DfsNode *victim;  /* the node that a rename replaces */
  DfsNode *dirs[2]; /* those whose entries change: the path's, and the source's */
  gint64 made_at;
  guint64 written;   /* to the spool */
  guint64 held_seq;  /* the journal's record of a bare truncation that is not queued yet */
  GError *rejection; /* why it must be set aside */
  gboolean rescued;
};

/* Takes @path. @node: (nullable) */
DfsPending *dfs_pending_new (DfsChangeKind kind, DfsNode *node, char *path);
void dfs_pending_free (DfsPending *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPending, dfs_pending_free)

/* Marks it as one that cannot land. @cause: (nullable): in place of the errno's own words */
void dfs_pending_reject (DfsPending *self, int number, const char *cause);
gboolean dfs_pending_is_rejected (const DfsPending *self);
