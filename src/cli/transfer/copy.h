/* The copies of `differently cp`. Nothing gets its final name until all of a source has arrived. */
#pragma once

#include "cli/transfer/destination.h"
#include "cli/transfer/entry.h"

typedef struct
{
  DfsDestination destination;
  DfsTally tally;
  GPtrArray *notes;    /* gets a sentence for each thing that was left out */
  gboolean incomplete; /* set if something could not be read */
  GCancellable *cancellable;
} DfsCopy;

/* From this machine to a sandbox. @paths: (element-type filename) */
gboolean dfs_copy_from_here (DfsCopy *self, GPtrArray *paths, GError **error);
/* From a sandbox to this machine or to a sandbox. */
gboolean dfs_copy_from_sandbox (DfsCopy *self, const DfsLocation *source, GError **error);
