/* Clean file data in memory. All sandboxes share it, and the least recently used goes first. */
#pragma once

#include <glib.h>

/* A number that no other content, and no other node, has. */
guint64 dfs_chunks_new_id (void);
void dfs_chunks_set_capacity (gsize bytes);
gsize dfs_chunks_capacity (void);

/* Returns: (transfer full) (nullable). A short chunk ends in zeros. */
GBytes *dfs_chunks_get (guint64 content, guint64 index);
gboolean dfs_chunks_has (guint64 content, guint64 index);
/* Whether all of a file of @size bytes is here. */
gboolean dfs_chunks_has_all (guint64 content, guint64 size);
/* @data: (transfer full) */
void dfs_chunks_put (guint64 content, guint64 index, GBytes *data);
void dfs_chunks_remove (guint64 content, guint64 index);
/* Frees the chunks of a file of @size bytes early; those of a huge one just age out. */
void dfs_chunks_drop (guint64 content, guint64 size);
