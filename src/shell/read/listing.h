/* Lists many directories in one request. Paths are "." or start with "./". */
#pragma once

#include <sys/statvfs.h>

#include "shell/read/change-query.h"
#include "shell/record.h"

enum
{
  DFS_MAX_DIR_ENTRIES = 500000,
};

typedef enum
{
  DFS_DIR_UNKNOWN, /* the reply does not say */
  DFS_DIR_WHOLE,   /* these are all its entries */
  DFS_DIR_CHANGES, /* these entries have changed; unless it was counted, no name has */
  DFS_DIR_GONE,
  DFS_DIR_DENIED,
} DfsDirState;

typedef struct
{
  DfsDirState state;
  GHashTable *entries; /* a valid name to its DfsEntry */
  guint64 dev;
  guint levels_below; /* for the parser: how many more levels the current section holds */
  gboolean counted;
  guint64 unchanged; /* if counted: how many other entries it has */
} DfsDirListing;

typedef struct
{
  gint64 clock;     /* the sandbox's time before it looked, or 0 */
  DfsAttrs root;    /* of "." */
  GHashTable *dirs; /* path to DfsDirListing */
} DfsListing;

void dfs_listing_free (DfsListing *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsListing, dfs_listing_free)

/* Lists the first of @paths, then the others and what lies below them until @budget bytes of
 * records are spent. None of @paths may lie below another. */
DfsListing *dfs_list_tree (DfsRemote *remote, DfsProbe *probe, GPtrArray *paths, gsize budget,
                           DfsDeliveryMode mode, GCancellable *cancellable, GError **error);

/* Asks what has changed in the query's directories since the sandbox's clock showed @since. */
DfsListing *dfs_list_changes (DfsRemote *remote, DfsProbe *probe, DfsChangeQuery *query,
                              gint64 since, DfsDeliveryMode mode, GCancellable *cancellable,
                              GError **error);

/* Reads the reply to either request. */
DfsListing *dfs_listing_parse (GBytes *reply, GPtrArray *paths, gboolean changes, GError **error);

gboolean dfs_stat_file_system (DfsRemote *remote, DfsProbe *probe, struct statvfs *out_stat,
                               GCancellable *cancellable, GError **error);
