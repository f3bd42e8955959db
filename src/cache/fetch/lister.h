/* Decides when and what to list. */
#pragma once

#include "cache/fetch/source.h"

typedef struct DfsLister DfsLister;

DfsLister *dfs_lister_new (const DfsSource *source);
void dfs_lister_free (DfsLister *self);

/* Makes the directory's entries complete and fresh. */
gboolean dfs_lister_refresh_dir (DfsLister *self, DfsNode *dir, GCancellable *cancellable,
                                 GError **error);
/* Likewise, by a listing that is asked for at the monotonic time @since or later. */
gboolean dfs_lister_look_again (DfsLister *self, DfsNode *dir, gint64 since, DfsDeliveryMode mode,
                                GCancellable *cancellable, GError **error);
/* Makes the node's attributes fresh. */
gboolean dfs_lister_refresh_node (DfsLister *self, DfsNode *node, GCancellable *cancellable,
                                  GError **error);
/* Returns the monotonic time until which the directory's entries need no listing, or 0. */
gint64 dfs_lister_fresh_until (DfsLister *self, DfsNode *dir);
/* Someone has read the directory. If that is part of a walk, this lists ahead of it. */
void dfs_lister_note_walk (DfsLister *self, DfsNode *dir);
/* Call when a program has to wait for the data of @node. */
void dfs_lister_note_download (DfsLister *self, DfsNode *node);

typedef void (*DfsListedFunc) (gpointer data);

/* Lists ahead from the unlisted @dir, if a walk is coming to it. Returns %TRUE if a listing is
 * under way, which may not reach @dir. From then on, @listed is called as each listing ends. */
gboolean dfs_lister_list_for_prefetch (DfsLister *self, DfsNode *dir, DfsListedFunc listed,
                                       gpointer data);
