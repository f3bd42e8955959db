/* The ids of what was deleted in the last hour, which a lagging list may still show. Each provider
 * has one set, for its adapter and its pool. Thread-safe. */
#pragma once

#include "base/wait.h"
#include "provider/notes.h"

#define DFS_LONGEST_LIST_LAG DFS_SECONDS (180)

typedef enum
{
  DFS_KIND_SANDBOX,
  DFS_KIND_SNAPSHOT,
} DfsResourceKind;

typedef struct DfsTombstones DfsTombstones;

DfsTombstones *dfs_tombstones_new (void);
void dfs_tombstones_free (DfsTombstones *self);
/* Before any use: shares those of sandboxes with other processes, for the longest lag. Their ids
 * must be safe as file names. @notes must outlive @self, and hold nothing else. */
void dfs_tombstones_share (DfsTombstones *self, DfsNotes *notes);

void dfs_tombstones_add (DfsTombstones *self, DfsResourceKind kind, const char *id);
gboolean dfs_tombstones_contain (DfsTombstones *self, DfsResourceKind kind, const char *id);
/* Unlike a sandbox's, a snapshot's id may be its name, and so come again. */
void dfs_tombstones_remove_snapshot (DfsTombstones *self, const char *id);
