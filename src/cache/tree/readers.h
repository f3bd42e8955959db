/* What keeps the programs that have a file open for reading on one version of it.
 *
 * A change in place is followed, as on a disk. But a listing cannot tell one from a new file that
 * has reused the inode's number, and a change may be older than the open, if that was answered from
 * the cache. So each change stays unverified until fetch/version.h has checked it. */
#pragma once

#include "cache/tree/tree.h"

/* A chunk as it was before the change. */
typedef struct
{
  guint64 index;
  GBytes *data;
} DfsSample;

typedef struct
{
  GArray *samples; /* of DfsSample: if the file still has these bytes, it has only grown */
  gboolean predates_open;
} DfsUnverifiedChange;

struct DfsReaders
{
  DfsSample last_read; /* its data is nullable */
  gint64 opened_at;    /* the sandbox's time at the latest open */
  gint64 named_by;     /* the sandbox's time at which the name surely led to this file */
  DfsUnverifiedChange *unverified; /* nullable */
};

/* From an open for reading until the file's last release. */
void dfs_node_add_reader (DfsNode *self);
void dfs_node_clear_readers (DfsNode *self);
void dfs_node_note_read (DfsNode *self, guint64 offset);

/* Call it before the node takes in @attrs, which show that someone else has changed its data. */
void dfs_node_note_unverified_change (DfsNode *self, const DfsAttrs *attrs);
/* Returns: (transfer none) (nullable) */
DfsUnverifiedChange *dfs_node_get_unverified_change (DfsNode *self);
void dfs_node_clear_unverified_change (DfsNode *self);
