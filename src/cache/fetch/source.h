/* What all fetches from one sandbox share. */
#pragma once

#include "cache/writeback/writeback.h"
#include "shell/remote.h"

/* Constant. */
typedef struct
{
  DfsTree *tree;
  DfsWriteback *writeback;
  DfsQueue *queue;
  DfsRemote *remote;
  DfsGate *gate;
  DfsStats *stats;
  gint64 timeout; /* cache_timeout */
} DfsSource;

/* Fails if the sandbox is paused, failed or gone. Never waits. */
gboolean dfs_source_check (const DfsSource *self, GError **error);
/* How long an answer stays fresh: longer when the quota is short. */
gint64 dfs_source_get_timeout (const DfsSource *self);

/* Returns a probe, and holds commits back until dfs_source_end().
 * @subject and @gap_timeout are as for dfs_writeback_begin_fetch() */
DfsProbe *dfs_source_begin (const DfsSource *self, DfsNode *subject, gint64 gap_timeout,
                            DfsDeliveryMode mode, GCancellable *cancellable, GError **error);
void dfs_source_end (const DfsSource *self);
/* Takes the @failure of a fetch. Returns %TRUE if another try is worth it: a pending chmod may have
 * been about to let us in. */
gboolean dfs_source_recover (const DfsSource *self, GError **failure, GCancellable *cancellable,
                             GError **error);
