/* All that write-back asks of a sandbox. */
#pragma once

#include "shell/write/aftermath.h"

typedef struct DfsBatchTransport DfsBatchTransport;

/* Those that take @cancellable block, and are called without the tree's lock. shell/write/batch.h,
 * shell/write/aftermath.h and shell/remote.h have their contracts. */
struct DfsBatchTransport
{
  DfsProbe *(*probe) (DfsBatchTransport *self, GCancellable *cancellable, GError **error);
  void (*expire_probe) (DfsBatchTransport *self, DfsProbe *probe);
  DfsBatch *(*stage) (DfsBatchTransport *self, DfsProbe *probe, const DfsBatchSpec *spec,
                      GCancellable *cancellable, GError **error);
  /* Optional. See shell/write/early-upload.h. */
  DfsEarlyUpload *(*start_early) (DfsBatchTransport *self, DfsProbe *probe,
                                  const DfsBatchSpec *spec, GCancellable *cancellable);
  /* Its outcome is never %DFS_BATCH_BUSY. */
  gboolean (*commit) (DfsBatchTransport *self, DfsBatch *batch, const DfsTurn *turn,
                      DfsBatchResult *out_result, GCancellable *cancellable, GError **error);
  gboolean (*judge) (DfsBatchTransport *self, const DfsTurn *turn, guint64 reached,
                     const DfsChange *change, DfsAftermath *out_aftermath,
                     GCancellable *cancellable, GError **error);
  void (*free_batch) (DfsBatch *batch);
  void (*remove_later) (DfsBatchTransport *self, const char *scratch_path);
  gboolean (*quota_is_short) (DfsBatchTransport *self);
  /* Returns %NULL until the provider has given the sandbox an id. */
  char *(*dup_id) (DfsBatchTransport *self);
};

/* Returns: (transfer full): one to free with g_free(), before @remote */
DfsBatchTransport *dfs_batch_transport_new (DfsRemote *remote);
