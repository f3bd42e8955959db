/* A place for an upload in the folder of the file that it is for, when the scratch space is too
 * small. The transports reach it through a symlink in the scratch directory, by which a later probe
 * also finds what a crashed mount has left there. */
#pragma once

#include "shell/remote.h"

typedef struct
{
  char *upload_name; /* for dfs_upload_set_name() */
  char *blob;        /* the path at which to join the pieces */

  /*< private >*/
  DfsRemote *remote;
  char *link;
  char *prefix; /* of all our files in that folder */
} DfsStaging;

/* @target: "./…". A folder that cannot be used gives an error in %DFS_ERRNO. */
DfsStaging *dfs_staging_new (DfsRemote *remote, DfsProbe *probe, const char *target,
                             GCancellable *cancellable, GError **error);
/* Has a later call remove the link, and any of the files that are still there. */
void dfs_staging_free (DfsStaging *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsStaging, dfs_staging_free)
