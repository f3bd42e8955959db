/* The files that a reader of many is likely to come to next, in its order. */
#pragma once

#include "cache/tree/tree.h"

typedef struct DfsTrail DfsTrail;

typedef struct
{
  gboolean far;         /* it goes on through the tree, and not just through one directory */
  gboolean by_name;     /* it sorts by name, and not as readdir does */
  gboolean reads_again; /* it wants only files that were read before */
  guint pass;           /* the files that were read in this one lie behind it */
} DfsReaderHabits;

/* It holds references to nodes. Freeing it needs no lock. */
DfsTrail *dfs_trail_new (DfsNode *origin, DfsReaderHabits reader);
void dfs_trail_free (DfsTrail *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsTrail, dfs_trail_free)

/* Passes over files that are larger than @max_size, or are here or on their way. So it gives the
 * same one until that is being downloaded. Returns: (transfer none) (nullable) */
DfsNode *dfs_trail_peek (DfsTrail *self, guint64 max_size);
