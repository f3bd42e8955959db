/* Decides when and what to list. */
#pragma once

#include "cache/fetch/source.h"

typedef struct DfsLister DfsLister;

/* Free it with g_free(). */
DfsLister *dfs_lister_new (const DfsSource *source);

/* Makes the directory's entries complete and fresh. */
gboolean dfs_lister_refresh_dir (DfsLister *self, DfsNode *dir, GCancellable *cancellable,
                                 GError **error);
/* Makes the node's attributes fresh. */
gboolean dfs_lister_refresh_node (DfsLister *self, DfsNode *node, GCancellable *cancellable,
                                  GError **error);
/* Someone has read @count entries. Many of them look like a walk, which gets longer listings. */
void dfs_lister_note_walk (DfsLister *self, guint count);
