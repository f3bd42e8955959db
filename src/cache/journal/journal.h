/* What one sandbox has yet to receive, kept on the host so that it survives a crash. Its folder,
 * under STATE_DIR/journal, holds the log and the data files. Not thread-safe. */
#pragma once

#include "cache/journal/leftover.h"
#include "cache/journal/replay.h"
#include "cache/journal/segment.h"

typedef struct DfsJournal DfsJournal;

/* Creates nothing until something is written. */
DfsJournal *dfs_journal_open (const char *state_dir, const DfsLeftover *owner, GError **error);
/* Makes one that holds no change the journal of the sandbox @id. */
gboolean dfs_journal_move (DfsJournal *self, const char *id, GError **error);
/* Free all extents after this and before dfs_journal_free(). */
void dfs_journal_keep_files (DfsJournal *self);
/* Removes the folder, unless it is to be kept and has something to tell. */
void dfs_journal_free (DfsJournal *self);

/* Stores @data. Add @out_extent to an array of extents before the next call.
 * @inout_own: (nullable): the caller's own data file, in place of the shared one */
gboolean dfs_journal_write_data (DfsJournal *self, DfsSegment **inout_own, const void *data,
                                 gsize size, DfsExtent *out_extent, GError **error);
/* Lets go of the open data file, and of room that the log needs no more. */
void dfs_journal_rest (DfsJournal *self);

/* The setters take effect together, at dfs_journal_commit(); see dfs_log_commit(). */
void dfs_journal_set_root (DfsJournal *self, const char *root);
void dfs_journal_set_change (DfsJournal *self, const DfsChange *change);
/* Sets where a refused change is kept. From the commit on, dfs_rescue_change() may use up its data.
 */
void dfs_journal_set_aside (DfsJournal *self, DfsChange *change, const char *dir);
void dfs_journal_unset_change (DfsJournal *self, guint64 seq);
/* The batch that is under way, up to change @last_seq; %NULL for none. */
void dfs_journal_set_turn (DfsJournal *self, const DfsTurn *turn, guint64 last_seq);
/* @refusal: (nullable): %NULL ends the refusal at @path */
void dfs_journal_set_refusal (DfsJournal *self, const char *path, const DfsStoredRefusal *refusal);
gboolean dfs_journal_commit (DfsJournal *self, gboolean use_reserve, GError **error);

/* Call it once, before writing anything. */
DfsReplay *dfs_journal_read (DfsJournal *self);
