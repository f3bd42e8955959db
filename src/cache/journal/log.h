/* The journal's log: "DFSJ", a version, and then checksummed records. A record has a key, and
 * stands until another with the same key replaces or cancels it. doc/consistency.md has the format.
 * Not thread-safe. */
#pragma once

#include <glib.h>

typedef struct DfsLog DfsLog;

/* Reads @path if it exists, passing over records that are not whole. Fails for a later version. */
DfsLog *dfs_log_open (const char *path, GError **error);
/* The same from memory, for reading only. */
DfsLog *dfs_log_parse (const guint8 *data, gsize size, GError **error);
void dfs_log_free (DfsLog *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsLog, dfs_log_free)

/* Whether a bad record was followed by more, so that it was no mere torn tail. The first commit
 * writes the file anew, and so ends that. */
gboolean dfs_log_is_damaged (DfsLog *self);

typedef enum
{
  DFS_KEY_UNDISTURBED,
  DFS_KEY_SET_AFTER_DAMAGE,
  DFS_KEY_CHANGED_ACROSS_DAMAGE, /* it stood at the bad record, and has another value or none now */
} DfsKeyFate;

DfsKeyFate dfs_log_get_fate (DfsLog *self, const char *key);

/* Returns: (transfer container): the keys that start with @prefix, sorted */
GPtrArray *dfs_log_list (DfsLog *self, const char *prefix);
/* Returns: (transfer full) (nullable) */
GVariant *dfs_log_get (DfsLog *self, const char *key, const char *type);

/* Each lasts from the next dfs_log_commit(). @value may be floating; %NULL cancels the key. */
void dfs_log_set (DfsLog *self, const char *key, GVariant *value);

/**
 * dfs_log_commit:
 * @use_reserve: may use the space that is held back, so that a full disk can still be drained
 *
 * Writes all that was set as one record: after a crash there is all of it or none. On failure it
 * is forgotten.
 */
gboolean dfs_log_commit (DfsLog *self, gboolean use_reserve, GError **error);

/* Gives back the space that a long queue took. */
void dfs_log_shrink (DfsLog *self);
