/* The ids of what was deleted in the last hour, which a lagging list may still show. Its owner's
 * lock guards it. */
#pragma once

#include <glib.h>

typedef struct DfsTombstones DfsTombstones;

DfsTombstones *dfs_tombstones_new (void);
void dfs_tombstones_free (DfsTombstones *self);

void dfs_tombstones_add (DfsTombstones *self, const char *id);
void dfs_tombstones_remove (DfsTombstones *self, const char *id);
gboolean dfs_tombstones_contain (DfsTombstones *self, const char *id);
