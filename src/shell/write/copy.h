/* Copies from one file of a sandbox to the end of another, at most once, with no data travelling.
 */
#pragma once

#include "shell/record.h"
#include "shell/write/change.h"

typedef struct
{
  const char *path;
  DfsAssumed assumed;
  guint64 offset;
} DfsCopyEnd;

typedef struct
{
  DfsCopyEnd from;
  DfsCopyEnd to;
  guint64 length;
  guint64 room;   /* that must be free before it starts */
  gboolean empty; /* the target is emptied first */
  gboolean sparse;
} DfsCopyRequest;

typedef struct
{
  gboolean began; /* if not, a file was not as assumed, and nothing has changed */
  int failure;    /* an errno, or 0 */
  DfsAttrs attrs; /* the target's, afterwards */
  gint64 clock;
} DfsCopyResult;

/* After a failure, any part of it may have been done. */
gboolean dfs_copy (DfsRemote *remote, DfsProbe *probe, const DfsCopyRequest *request,
                   DfsCopyResult *out_result, GCancellable *cancellable, GError **error);
