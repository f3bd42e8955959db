/* Reads part of one file, and any number of whole neighbours, in one request. */
#pragma once

#include "shell/record.h"

#define DFS_CHUNK_BYTES ((gsize) 65536)

typedef struct
{
  const char *path;
  guint64 first_chunk;
  guint chunks;
  GPtrArray *neighbours; /* their paths */
  gsize expected_size;   /* of it all */
  gboolean compress;
  DfsPriority priority;
} DfsReadRequest;

typedef struct
{
  DfsAttrs attrs;        /* from just before the read; the data is as long as its size says */
  gboolean racy;         /* see dfs_attrs_are_racy() */
  gint64 born;           /* 0 if not known, as for all neighbours */
  gint64 dir_changed_at; /* its directory's ctime; %G_MAXINT64 if not known, likewise */
  gboolean torn;         /* the file was written to meanwhile, so the data may be of two versions */
  GBytes *data;
  GPtrArray *chunks; /* the data as GBytes, copied here and not under the cache's lock */
} DfsContent;

/**
 * dfs_read:
 * @out_shrinkage: the reply's size on its way, over its own
 *
 * A failure of the file itself is in %DFS_ERRNO. Neighbours that could not be read whole and
 * unchanged are left out, and so is a file that was replaced or cut during the read. Too little
 * data from a file that did not change is %DFS_ERROR_PROTOCOL.
 *
 * Returns: (transfer full): each path's #DfsContent
 */
GHashTable *dfs_read (DfsRemote *remote, DfsProbe *probe, const DfsReadRequest *request,
                      double *out_shrinkage, GCancellable *cancellable, GError **error);

GHashTable *dfs_read_parse (GBytes *reply, const char *mark, const DfsReadRequest *request,
                            GError **error);
