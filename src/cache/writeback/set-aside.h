/* Takes changes that cannot land out of the queue, with those that depend on them, and keeps them
 * as files for the user. Until those are written, the changes stay in the journal, out of the way.
 */
#pragma once

#include "cache/writeback/refusals.h"
#include "cache/writeback/transport.h"

typedef struct DfsSetAside DfsSetAside;

DfsSetAside *dfs_set_aside_new (DfsQueue *queue, DfsRefusals *refusals,
                                DfsBatchTransport *transport, const char *state_dir);
void dfs_set_aside_free (DfsSetAside *self);

/* Refuses every rejected change, and writes the files that are not yet saved, without the lock. It
 * fails only if the journal cannot be written. */
gboolean dfs_set_aside_run (DfsSetAside *self, GError **error);
/* Whether it is about to write files, or doing so. The refusals name them, so nobody should hear of
 * those yet. */
gboolean dfs_set_aside_is_busy (DfsSetAside *self);

/* Keeps the bytes of a write that cannot even be queued. Takes @pending, which is rejected. */
void dfs_set_aside_add (DfsSetAside *self, DfsPending *pending);
/* Takes a change that an earlier mount refused and could not write. */
void dfs_set_aside_resume (DfsSetAside *self, DfsPending *pending);
/* Makes it worth another run if files are not yet saved. */
void dfs_set_aside_retry (DfsSetAside *self);
gboolean dfs_set_aside_has_work (DfsSetAside *self);

/* Returns: (transfer full) (element-type DfsPending): those whose files are not yet saved */
GPtrArray *dfs_set_aside_take_not_yet_saved (DfsSetAside *self);
