/* Applies changes in order and at most once, however often its request is repeated. */
#pragma once

#include "shell/change.h"
#include "shell/remote.h"

typedef enum
{
  DFS_BATCH_FINISHED,    /* it ran up to its end, or up to a step that failed */
  DFS_BATCH_INTERRUPTED, /* it was killed: the change after the last that landed is in doubt */
  DFS_BATCH_UNRECORDED,  /* the session is gone, and this request did nothing */
  DFS_BATCH_BUSY,        /* an earlier request is still running it */
} DfsBatchOutcome;

typedef struct
{
  DfsBatchOutcome outcome;
  guint64 landed;      /* the seq of the last change that did, or 0 */
  int failure;         /* the errno of the step after that, or 0 if none is known */
  char complaint[160]; /* the start of what that step said, if it names no errno */
  gboolean no_room;    /* the failure was in the scratch space, before any step */
  gint64 clock;        /* the sandbox's time at its end, or 0 */
  gboolean uncertain;  /* an earlier request with no answer may have run it */
} DfsBatchResult;

typedef struct DfsBatch DfsBatch;

typedef struct
{
  DfsChange *const *changes;
  guint count;
  gboolean grouped;      /* see dfs_plan_new() */
  GHashTable *dir_times; /* a directory's path to the mtime, a gint64, that it should end with */
} DfsBatchSpec;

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

gboolean dfs_batch_parse_result (GBytes *reply, DfsBatchResult *out_result, GError **error);
