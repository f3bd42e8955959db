#include "cache/writeback/transport.h"

#include "base/wait.h"

enum
{
  BUSY_MILLISECONDS = 100,
};

typedef struct
{
  DfsBatchTransport transport;
  DfsRemote *remote;
} RemoteTransport;

static DfsRemote *
remote_of (DfsBatchTransport *self)
{
  return ((RemoteTransport *) self)->remote;
}

static DfsGate *
gate_of (DfsBatchTransport *self)
{
  return dfs_remote_get_gate (remote_of (self));
}

static DfsProbe *
get_probe (DfsBatchTransport *self, GCancellable *cancellable, GError **error)
{
  return dfs_remote_probe (remote_of (self), cancellable, error);
}

static void
expire_probe (DfsBatchTransport *self, DfsProbe *probe)
{
  dfs_remote_expire_probe (remote_of (self), probe);
}

static DfsBatch *
stage (DfsBatchTransport *self, DfsProbe *probe, const DfsBatchSpec *spec,
       GCancellable *cancellable, GError **error)
{
  return dfs_batch_stage (remote_of (self), probe, spec, cancellable, error);
}

static DfsEarlyUpload *
start_early (DfsBatchTransport *self, DfsProbe *probe, const DfsBatchSpec *spec,
             GCancellable *cancellable)
{
  return dfs_early_upload_start (remote_of (self), probe, spec, cancellable);
}

static gboolean
commit (DfsBatchTransport *self, DfsBatch *batch, const DfsTurn *turn, DfsBatchResult *out_result,
        GCancellable *cancellable, GError **error)
{
  gint64 deadline =
      dfs_monotonic_time () + DFS_SECONDS (dfs_gate_get_provider (gate_of (self))->command_seconds);
  while (dfs_batch_commit (batch, turn, out_result, cancellable, error))
    {
      if (out_result->outcome != DFS_BATCH_BUSY)
        return TRUE;
      if (dfs_monotonic_time () >= deadline)
        return dfs_fail (error, DFS_ERROR_TIMED_OUT, NULL, "A batch of changes does not end");
      if (!dfs_sleep (DFS_MILLISECONDS (BUSY_MILLISECONDS), cancellable, error))
        break;
    }
  return FALSE;
}

static gboolean
judge (DfsBatchTransport *self, const DfsTurn *turn, guint64 reached, const DfsChange *change,
       DfsAftermath *out_aftermath, GCancellable *cancellable, GError **error)
{
  return dfs_aftermath_judge (remote_of (self), turn, reached, change, out_aftermath, cancellable,
                              error);
}

static void
remove_later (DfsBatchTransport *self, const char *scratch_path)
{
  dfs_remote_remove_later (remote_of (self), scratch_path);
}

static gboolean
quota_is_short (DfsBatchTransport *self)
{
  return dfs_gate_quota_is_short (gate_of (self));
}

static char *
dup_id (DfsBatchTransport *self)
{
  return dfs_gate_dup_id (gate_of (self));
}

DfsBatchTransport *
dfs_batch_transport_new (DfsRemote *remote)
{
  RemoteTransport *self = g_new (RemoteTransport, 1);
  self->remote = remote;
  self->transport = (DfsBatchTransport){ .probe = get_probe,
                                         .expire_probe = expire_probe,
                                         .stage = stage,
                                         .start_early = start_early,
                                         .commit = commit,
                                         .judge = judge,
                                         .free_batch = dfs_batch_free,
                                         .remove_later = remove_later,
                                         .quota_is_short = quota_is_short,
                                         .dup_id = dup_id };
  return &self->transport;
}
