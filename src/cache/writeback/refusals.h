/* The paths whose changes stand refused. They make barriers fail, also after a remount. */
#pragma once

#include "cache/writeback/queue.h"

typedef struct DfsRefusals DfsRefusals;

/* What changes them takes effect in @queue's journal with its next commit. */
DfsRefusals *dfs_refusals_new (DfsQueue *queue);
void dfs_refusals_free (DfsRefusals *self);

/* @stored: path to GError, from the journal */
void dfs_refusals_load (DfsRefusals *self, GHashTable *stored);
void dfs_refusals_add (DfsRefusals *self, const char *path, const GError *error);
void dfs_refusals_forget (DfsRefusals *self, const char *path);
void dfs_refusals_forget_all (DfsRefusals *self);

guint dfs_refusals_count (DfsRefusals *self);
/* Returns: (nullable) (transfer none) */
const GError *dfs_refusals_find (DfsRefusals *self, const char *path);
/* Fails if a change at or below @path, or with %NULL anywhere, stands refused. */
gboolean dfs_refusals_check (DfsRefusals *self, const char *path, GError **error);
