/* Applies changes in order and at most once, however often its request is repeated. */
#pragma once

#include "shell/write/early-upload.h"

typedef enum
{
  DFS_BATCH_FINISHED,    /* it ran up to its end, or up to a step that ended it */
  DFS_BATCH_INTERRUPTED, /* it was killed: the change after `reached` may or may not have run */
  DFS_BATCH_UNRECORDED,  /* the session is gone, and this request did nothing */
  DFS_BATCH_BUSY,        /* an earlier request is still running it */
} DfsBatchOutcome;

/* What a batch has to say about one change. */
typedef struct
{
  guint64 seq;
  gboolean left;       /* the batch went past it, and it has not landed */
  int failure;         /* the errno of its step, or 0 */
  char *complaint;     /* nullable: the start of what that step said, if it names no errno */
  gboolean changed;    /* someone else had changed its file */
  gboolean other_file; /* its name did not lead to the file that it assumed */
  guint64 ino;         /* that its file has now, or 0 */
} DfsStepNews;

typedef struct
{
  DfsBatchOutcome outcome;
  guint64 reached;    /* the changes up to this have landed, but for those that are left */
  GHashTable *steps;  /* nullable: DfsStepNews by seq */
  int no_room;        /* the errno if the scratch space did not take the data; then no step ran */
  gint64 clock;       /* the sandbox's time at its end, or 0 */
  gboolean wiped;     /* the session is gone because someone removed it, and not for lack of room */
  gboolean recalled;  /* an earlier request ran it, and of its steps only `left` is known */
  gboolean uncertain; /* an earlier request with no answer may have run it */
} DfsBatchResult;

void dfs_batch_result_clear (DfsBatchResult *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsBatchResult, dfs_batch_result_clear)
/* Never returns %NULL. */
const DfsStepNews *dfs_batch_result_get_step (const DfsBatchResult *self, guint64 seq);
DfsStepNews *dfs_batch_result_add_step (DfsBatchResult *self, guint64 seq);

typedef struct DfsBatch DfsBatch;

/**
 * dfs_batch_stage:
 *
 * Uploads whatever does not fit in the commit's own request. No file changes yet. Scratch space
 * that refuses the data gives an error in %DFS_ERRNO.
 *
 * A batch with no changes is an inquiry: committing it tells how far an earlier mount's batch with
 * the same session and number got, and stops that one from starting later.
 */
DfsBatch *dfs_batch_stage (DfsRemote *remote, DfsProbe *probe, const DfsBatchSpec *spec,
                           GCancellable *cancellable, GError **error);
void dfs_batch_free (DfsBatch *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsBatch, dfs_batch_free)

typedef struct
{
  char *session;
  guint64 number;      /* counts from 1 in each session, with no gaps */
  gboolean unrecorded; /* run even with no session: only for changes that are repeatable */
} DfsTurn;

/* After a failure or %DFS_BATCH_BUSY, commit the same batch again until the outcome is known. */
gboolean dfs_batch_commit (DfsBatch *self, const DfsTurn *turn, DfsBatchResult *out_result,
                           GCancellable *cancellable, GError **error);

/* Like dfs_batch_commit(), it clears @out_result first; clear it afterwards too, even on failure.
 */
gboolean dfs_batch_parse_result (GBytes *reply, DfsBatchResult *out_result, GError **error);
