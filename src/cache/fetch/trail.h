/* Predicts which files a program that reads many will open next, in its order. */
#pragma once

#include "cache/tree/tree.h"

typedef struct DfsTrail DfsTrail;

typedef struct
{
  gboolean whole_tree;  /* it goes on through the tree, and not just through one directory */
  gboolean by_name;     /* it sorts by name, and not as readdir does */
  gboolean reads_again; /* it wants only files that were read before */
  guint pass;           /* files that were read in this pass are not offered again */
} DfsReaderHabits;

/* It holds references to nodes. Freeing it needs no lock. */
DfsTrail *dfs_trail_new (DfsNode *origin, DfsReaderHabits reader);
void dfs_trail_free (DfsTrail *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTrail, dfs_trail_free)

/* Skips files that are larger than @max_size, cached or being downloaded. So it returns the same
 * file until its download starts. It also returns an unlisted directory that comes next.
 * Returns: (transfer none) (nullable) */
DfsNode *dfs_trail_peek (DfsTrail *self, guint64 max_size);
/* Moves past what dfs_trail_peek() has returned. */
void dfs_trail_advance (DfsTrail *self);
