/* Every change to a sandbox's id, state or expiry. operation.c has the table of operations, and is
 * the only file that calls the adapter's functions for them. */
#pragma once

#include "pool/operations/create.h"

typedef enum
{
  DFS_OP_CREATE,
  DFS_OP_PAUSE,
  DFS_OP_IDLE_PAUSE, /* the caller holds the use lock exclusively */
  DFS_OP_RESUME,
  DFS_OP_IDLE_RESUME, /* the caller holds the use lock */
  DFS_OP_TTL,
  DFS_OP_SNAPSHOT,
  DFS_OP_FORK,
  DFS_OP_RESTORE,
  DFS_OP_DROP_INHERITED, /* after a restore, or a create that was cut short */
  DFS_OP_DELETE,
  DFS_OP_EXPIRE, /* a delete that keeps pending changes as files */
} DfsOpKind;

typedef struct
{
  DfsOpKind kind;
  const char *name; /* nullable: of the snapshot or the fork */
  guint ttl;
  DfsStart *start; /* for a create */
  /* Nullable. Asked under the operation lock. If it says no, nothing is done, with success. */
  gboolean (*is_needed) (DfsSandbox *sandbox, GCancellable *cancellable);

  /* Results, which the caller owns. */
  gboolean skipped;
  char *snapshot_name;
  DfsSandbox *fork;
} DfsOp;

/* Runs @op once no other operation on @sandbox is running, in any process that shares the state
 * directory. Fails with EBUSY if that takes too long. The caller reports a failure. */
gboolean dfs_operate (DfsSandbox *sandbox, DfsOp *op, GCancellable *cancellable, GError **error);

/* As dfs_pool_create(), or a fork of @source if that is not %NULL. */
DfsSandbox *dfs_create_sandbox (const DfsPoolParts *pool, const DfsCreateOptions *options,
                                DfsSandbox *source, GCancellable *cancellable, GError **error);

/* Before each job: drops what the sandbox still has from a snapshot's source. */
gboolean dfs_drop_inherited (DfsSandbox *sandbox, GCancellable *cancellable, GError **error);

/* As dfs_stand_ins_resolve(). */
void dfs_finish_restores (const DfsPoolContext *context, GPtrArray *infos,
                          GCancellable *cancellable);
