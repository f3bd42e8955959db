#include "provider/lib/cloud/fork.h"

#include "base/wait.h"
#include "provider/lib/retry.h"

#define PROBE_SECONDS 30

/* A service may call a sandbox running while it is still reading the snapshot. */
static gboolean
answers (DfsProvider *provider, const char *id, GCancellable *cancellable)
{
  gint64 timeout = MIN (provider->retry_timeout, DFS_SECONDS (PROBE_SECONDS));
  DfsExecRequest probe = { .script = "true", .timeout = PROBE_SECONDS, .silence = timeout };
  DfsPoll poll = dfs_poll_begin (timeout);
  do
    {
      g_autoptr (GBytes) output = provider->adapter->exec (provider, id, &probe, cancellable, NULL);
      if (output != NULL)
        return TRUE;
    }
  while (dfs_poll_again (&poll, "the fork to answer", cancellable, NULL));
  return FALSE;
}

DfsSandboxInfo *
dfs_fork_from_snapshot (DfsProvider *provider, const DfsSnapshotInfo *origin,
                        const DfsCreateRequest *request, GCancellable *cancellable, GError **error)
{
  DfsCreateRequest restore = *request;
  restore.from = origin;
  restore.template = NULL;
  g_autoptr (GError) failure = NULL;
  DfsSandboxInfo *info = provider->adapter->create (provider, &restore, cancellable, &failure);
  gboolean still_needed = info != NULL ? !answers (provider, info->id, cancellable)
                                       : dfs_error_is (failure, DFS_ERROR_UNAVAILABLE);
  if (!still_needed)
    provider->adapter->delete_snapshot (provider, origin->id, cancellable, NULL);
  if (info == NULL)
    dfs_propagate (error, &failure);
  return info;
}
