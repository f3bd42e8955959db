/* What one sandbox has yet to receive, kept on the host so that it survives a crash. Its folder,
 * under STATE_DIR/journal, holds the log and the spool. Not thread-safe. */
#pragma once

#include "cache/journal/leftover.h"
#include "cache/journal/log.h"
#include "shell/batch.h"

typedef struct DfsJournal DfsJournal;

/* Creates nothing until something is written. */
DfsJournal *dfs_journal_open (const char *state_dir, const DfsLeftover *owner, GError **error);
/* Free all extents after this and before dfs_journal_free(). */
void dfs_journal_keep_files (DfsJournal *self);
/* Removes the folder, unless it is to be kept and has something to tell. */
void dfs_journal_free (DfsJournal *self);

/* Stores @data. Add @out_extent to an array of extents before the next call. */
gboolean dfs_journal_spool (DfsJournal *self, const void *data, gsize size, DfsExtent *out_extent,
                            GError **error);
/* Lets go of the spool's open file. */
void dfs_journal_rest (DfsJournal *self);

/* The setters take effect together, at dfs_journal_commit(); see dfs_log_commit(). */
void dfs_journal_set_root (DfsJournal *self, const char *root);
void dfs_journal_set_change (DfsJournal *self, const DfsChange *change);
void dfs_journal_unset_change (DfsJournal *self, guint64 seq);
/* The batch that is under way, up to change @last_seq; %NULL for none. */
void dfs_journal_set_turn (DfsJournal *self, const DfsTurn *turn, guint64 last_seq);
/* @error: (nullable): why the change to @path was refused */
void dfs_journal_set_refusal (DfsJournal *self, const char *path, const GError *error);
gboolean dfs_journal_commit (DfsJournal *self, gboolean use_reserve, GError **error);

/* What an earlier mount left. */
typedef struct
{
  char *root;
  GPtrArray *changes;   /* of DfsChange, in order */
  GHashTable *damaged;  /* those of them whose data fails its checksum */
  DfsTurn turn;         /* with a NULL session if no batch was under way */
  guint64 last_seq;     /* of that batch */
  GHashTable *refusals; /* path to GError */
} DfsReplay;

/* Call it once, before writing anything. */
DfsReplay *dfs_journal_read (DfsJournal *self);
/* @dir: where the data files are; with @keep false they go with their extents */
DfsReplay *dfs_replay_new (DfsLog *log, const char *dir, const gboolean *keep);
void dfs_replay_free (DfsReplay *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsReplay, dfs_replay_free)

/* The log's keys and the types of their values, which journal.c writes and replay.c reads. */
#define DFS_KEY_OWNER "owner"
#define DFS_TYPE_OWNER "(ayayayay)"
#define DFS_KEY_CHANGE "change "
#define DFS_TYPE_CHANGE "(tuuayayuxtttxa(tttu)a(utu))"
#define DFS_KEY_TURN "turn"
#define DFS_TYPE_TURN "(aytt)"
#define DFS_KEY_REFUSAL "refusal "
#define DFS_TYPE_REFUSAL "(iay)"
