/* Where `differently cp` puts each source, by the rules of cp. */
#pragma once

#include "pool/sandbox.h"

typedef struct
{
  const char *label;   /* as the user wrote it */
  DfsSandbox *sandbox; /* %NULL for this machine */
  const char *path;    /* in a sandbox it is absolute, or starts with "./" */
} DfsLocation;

typedef struct
{
  DfsSandbox *sandbox; /* nullable */
  const char *label;
  char *folder;          /* it exists */
  char *name;            /* nullable: the one source's new name */
  gboolean needs_folder; /* that name was written with a final '/' */
  gboolean exists;       /* that name is taken, and not by a folder */
} DfsDestination;

gboolean dfs_destination_init (DfsDestination *self, const DfsLocation *location, guint n_sources,
                               GCancellable *cancellable, GError **error);
void dfs_destination_clear (DfsDestination *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsDestination, dfs_destination_clear)

/* Returns: (transfer full): the name in its folder for the source @path, or "." if only what is in
 *   that source goes there */
char *dfs_destination_name_source (const DfsDestination *self, const char *path);
/* Fails if the source cannot take that name. */
gboolean dfs_destination_accepts (const DfsDestination *self, gboolean is_folder, GError **error);
