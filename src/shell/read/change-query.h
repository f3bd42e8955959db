/* The shell text that asks what has changed in many directories.
 *
 * A long path is written as its parent's variable and a name, so the text grows with the number of
 * directories and not with their depth. The paths are spread over several commands, so that each
 * stays within the limit on a program's arguments. */
#pragma once

#include <glib.h>

typedef struct DfsChangeQuery DfsChangeQuery;

DfsChangeQuery *dfs_change_query_new (void);
void dfs_change_query_free (DfsChangeQuery *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsChangeQuery, dfs_change_query_free)

/* Takes @path. Add a parent before its children. If names in the directory have changed, the reply
 * lists it whole, or with @only_count has just the changed entries and the number of the others. */
void dfs_change_query_take_dir (DfsChangeQuery *self, char *path, gboolean only_count);
/* Returns: (transfer none): the paths, in the order in which they were added */
GPtrArray *dfs_change_query_get_paths (DfsChangeQuery *self);
/* The length of the text so far, at most. */
gsize dfs_change_query_get_size (DfsChangeQuery *self);
/* Appends calls of listing.sh that report the entries with a ctime after @since_seconds. */
void dfs_change_query_write (DfsChangeQuery *self, gint64 since_seconds, GString *body);
