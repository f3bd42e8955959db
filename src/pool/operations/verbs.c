/* The operations of sandbox.h, which report their failures. */
#include "pool/operations/operation.h"
#include "pool/roster/attach.h"

static gboolean
operate (DfsSandbox *self, DfsOp *op, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return dfs_operate (self, op, cancellable, &failure) || dfs_sandbox_fail (self, &failure, error);
}

gboolean
dfs_sandbox_wait_operations (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFileLock) lock = DFS_NO_LOCK;
  return dfs_file_lock_take (&lock, dfs_sandbox_get_provider (self), dfs_sandbox_get_name (self),
                             DFS_LOCK_OPERATION, LOCK_EX, DFS_OPERATION_TIMEOUT, cancellable, error)
         && dfs_sandbox_catch_up (self, cancellable, error);
}

gboolean
dfs_sandbox_pause (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  return operate (self, &(DfsOp){ .kind = DFS_OP_PAUSE }, cancellable, error);
}

gboolean
dfs_sandbox_resume (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  return operate (self, &(DfsOp){ .kind = DFS_OP_RESUME }, cancellable, error);
}

gboolean
dfs_sandbox_set_ttl (DfsSandbox *self, guint ttl, GCancellable *cancellable, GError **error)
{
  return operate (self, &(DfsOp){ .kind = DFS_OP_TTL, .ttl = ttl }, cancellable, error);
}

char *
dfs_sandbox_snapshot (DfsSandbox *self, const char *name, guint ttl, GCancellable *cancellable,
                      GError **error)
{
  DfsOp op = { .kind = DFS_OP_SNAPSHOT, .name = name, .ttl = ttl };
  operate (self, &op, cancellable, error);
  return op.snapshot_name;
}

DfsSandbox *
dfs_sandbox_fork (DfsSandbox *self, const char *name, guint ttl, GCancellable *cancellable,
                  GError **error)
{
  DfsOp op = { .kind = DFS_OP_FORK, .name = name, .ttl = ttl };
  operate (self, &op, cancellable, error);
  return op.fork;
}

gboolean
dfs_sandbox_restore (DfsSandbox *self, const char *snapshot, GCancellable *cancellable,
                     GError **error)
{
  if (!operate (self, &(DfsOp){ .kind = DFS_OP_RESTORE, .name = snapshot }, cancellable, error))
    return FALSE;
  /* If this fails, the next job repeats it and tells why. */
  dfs_drop_inherited (self, cancellable, NULL);
  return TRUE;
}

gboolean
dfs_sandbox_delete (DfsSandbox *self, GCancellable *cancellable, GError **error)
{
  if (dfs_sandbox_is_attached (self))
    return dfs_attach_forget (dfs_sandbox_get_context (self)->parts->roster, self, cancellable,
                              error);
  return operate (self, &(DfsOp){ .kind = DFS_OP_DELETE }, cancellable, error);
}
