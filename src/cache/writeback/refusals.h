/* The paths whose changes stand refused. They make barriers fail, also after a remount. */
#pragma once

#include "cache/writeback/queue.h"

typedef struct DfsRefusals DfsRefusals;

/* What changes them takes effect in @queue's journal with its next commit. */
DfsRefusals *dfs_refusals_new (DfsQueue *queue);
void dfs_refusals_free (DfsRefusals *self);

/* @stored: path to DfsStoredRefusal, from the journal */
void dfs_refusals_load (DfsRefusals *self, GHashTable *stored);
/* @taken: the change was to claim a name, and someone else had it */
void dfs_refusals_add (DfsRefusals *self, const DfsChange *change, const GError *error,
                       gboolean taken);
/* Ends an earlier refusal at the path of @change if that supersedes it, and follows a rename. */
void dfs_refusals_note_landed (DfsRefusals *self, const DfsChange *change);
void dfs_refusals_forget (DfsRefusals *self, const char *path);
void dfs_refusals_forget_all (DfsRefusals *self);

guint dfs_refusals_count (DfsRefusals *self);
/* Returns: (nullable) (transfer none) */
const GError *dfs_refusals_find (DfsRefusals *self, const char *path);
/* Fails if a change to @node, under any name, or below it stands refused; with %NULL, if any does.
 * @tells: the failure reaches the user, and not just the program that made the change */
gboolean dfs_refusals_check (DfsRefusals *self, DfsNode *node, gboolean tells, GError **error);
/* A program that failed to claim a name, such as a lock file's, believes the other side's file
 * there to be its own. So this fails for that path until the user has been told. */
gboolean dfs_refusals_check_claim (DfsRefusals *self, const char *path, GError **error);
