/* The changes on their way to one sandbox: the thread that runs the sender, and ways to wait. */
#pragma once

#include "cache/writeback/dirty.h"
#include "cache/writeback/landing.h"
#include "cache/writeback/layers.h"
#include "cache/writeback/refusals.h"

typedef struct DfsWriteback DfsWriteback;

typedef struct
{
  const char *state_dir;
  gint64 cache_timeout;
  gboolean sync;
} DfsWritebackOptions;

DfsWriteback *dfs_writeback_new (DfsTree *tree, DfsBatchTransport *transport,
                                 const DfsWritebackOptions *options);
/* Needs no lock. */
void dfs_writeback_free (DfsWriteback *self);
DfsQueue *dfs_writeback_get_queue (DfsWriteback *self);
DfsRefusals *dfs_writeback_get_refusals (DfsWriteback *self);

/* Opens the journal, unless it is open, and starts sending what an earlier mount left there. */
gboolean dfs_writeback_open (DfsWriteback *self, GError **error);

typedef enum
{
  DFS_PENDING_KEEP,   /* in the journal */
  DFS_PENDING_DROP,   /* for good */
  DFS_PENDING_RESCUE, /* as files for the user */
} DfsPendingFate;

/* Once the tree is closed. Waits for the thread, without the lock. Returns how many changes had
 * not landed. */
guint dfs_writeback_close (DfsWriteback *self, DfsPendingFate fate);

/* Call one of these before each change. They open the journal and wait while the queue is full;
 * the second is for a change that dfs_writeback_confirm() will wait for. */
gboolean dfs_writeback_wait_for_room (DfsWriteback *self, GCancellable *cancellable,
                                      GError **error);
gboolean dfs_writeback_admit (DfsWriteback *self, GCancellable *cancellable, GError **error);

/* For a restore. dfs_writeback_admit() waits too. A mapped page must not, as the barrier needs it.
 */
void dfs_writeback_hold (DfsWriteback *self, gboolean hold);
gboolean dfs_writeback_wait_while_held (DfsWriteback *self, GCancellable *cancellable,
                                        GError **error);
/* Call it when the sandbox's id has changed, with nothing pending. */
void dfs_writeback_follow_id (DfsWriteback *self);

/* Hurries the sender, and waits until the changes up to @seq have landed or are refused. Fails
 * with the sender's next failure. */
gboolean dfs_writeback_wait_for (DfsWriteback *self, guint64 seq, GCancellable *cancellable,
                                 GError **error);
/* With `sync`, waits for the change that was just added to @node, and fails as that does. */
gboolean dfs_writeback_confirm (DfsWriteback *self, DfsNode *node, const char *path,
                                GCancellable *cancellable, GError **error);
/* For a mapped page that cannot be taken. The kernel forgets the page whatever we answer, and tells
 * no barrier, so this keeps its bytes as a refused change. */
void dfs_writeback_refuse_write (DfsWriteback *self, DfsNode *node, guint64 offset,
                                 const void *data, gsize size, const GError *cause);
/* Ends the pause after a failure. */
void dfs_writeback_retry_now (DfsWriteback *self);
/* Gives up on refused changes. */
void dfs_writeback_discard (DfsWriteback *self);

/**
 * dfs_writeback_begin_fetch:
 * @gap_timeout: a batch that the fetch could run beside is waited for until it is this old
 * @subject: (nullable): what a caller waits for, if that should not wait for an unrelated batch
 *
 * Waits until no batch is being committed, and lets none start or end until the fetch has.
 */
gboolean dfs_writeback_begin_fetch (DfsWriteback *self, DfsNode *subject, gint64 gap_timeout,
                                    GCancellable *cancellable, GError **error);
void dfs_writeback_end_fetch (DfsWriteback *self);
/* For a fetch that has just begun: whether its reply may show a part of a batch. */
gboolean dfs_writeback_is_committing (DfsWriteback *self);
