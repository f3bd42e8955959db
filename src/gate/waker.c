#include "gate/waker.h"

#include <sys/file.h>

#include "base/config/files.h"

/* Where the state directory takes no lock, a use goes on without one. */
static gboolean
wait_for_lock (int fd, int kind, GCancellable *cancellable, GError **error)
{
  g_autoptr (GError) failure = NULL;
  return dfs_lock_wait (fd, "a sandbox's use", kind, DFS_FOREVER, cancellable, &failure)
         || failure->domain == DFS_ERRNO || dfs_propagate (error, &failure);
}

static gint64
read_waking (DfsWaker *self)
{
  g_autofree char *id = dfs_lifecycle_dup_id (self->lifecycle);
  return id != NULL && (self->provider->capabilities & DFS_CAN_PAUSE) != 0
             ? dfs_history_get_waking (self->provider, id)
             : 0;
}

gboolean
dfs_waker_is_asleep (DfsWaker *self)
{
  return read_waking (self) == DFS_ASLEEP;
}

gboolean
dfs_waker_may_wake (DfsWaker *self)
{
  return read_waking (self) != self->known_waking;
}

gboolean
dfs_waker_resume (DfsWaker *self, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = self->provider;
  g_autofree char *id = dfs_lifecycle_dup_id (self->lifecycle);
  if (!provider->adapter->resume (provider, id, cancellable, error))
    return FALSE;
  dfs_lifecycle_note_accepted (self->lifecycle, NULL);
  if (!self->ping (self->data, cancellable, error))
    return FALSE;
  if (dfs_waker_is_asleep (self) && !dfs_history_set_waking (provider, id, dfs_real_time (), NULL))
    dfs_history_forget (provider, id);
  return TRUE;
}

static gboolean
wake (DfsWaker *self, GCancellable *cancellable, GError **error)
{
  if (!dfs_lifecycle_begin (self->lifecycle, DFS_OPERATION_RESUME, cancellable, error))
    return FALSE;
  dfs_lifecycle_note_requested (self->lifecycle);
  g_autoptr (GError) failure = NULL;
  dfs_waker_resume (self, cancellable, &failure);
  dfs_lifecycle_end (self->lifecycle, failure);
  return failure == NULL || dfs_propagate (error, &failure);
}

/* Another process has woken it. */
static gboolean
catch_up (DfsWaker *self, const char *id, GCancellable *cancellable, GError **error)
{
  if (dfs_lifecycle_get_state (self->lifecycle) == DFS_STATE_RUNNING)
    return TRUE;
  gint64 asked = dfs_monotonic_time ();
  g_autoptr (DfsSandboxInfo) info =
      self->provider->adapter->get (self->provider, id, cancellable, error);
  if (info != NULL)
    dfs_lifecycle_observe (self->lifecycle, info, asked);
  return info != NULL;
}

gboolean
dfs_waker_begin_use (DfsWaker *self, DfsUse *out_use, GCancellable *cancellable, GError **error)
{
  g_autofree char *id = dfs_lifecycle_dup_id (self->lifecycle);
  if (id == NULL || dfs_lifecycle_get_state (self->lifecycle) == DFS_STATE_GONE)
    return TRUE;
  *out_use = dfs_history_open (self->provider, id, DFS_HISTORY_USE);
  if (!wait_for_lock (*out_use, LOCK_SH, cancellable, error))
    return FALSE;
  if (!dfs_waker_may_wake (self))
    return TRUE;

  g_auto (DfsFd) turn = dfs_history_open (self->provider, id, DFS_HISTORY_WAKE);
  if (!wait_for_lock (turn, LOCK_EX, cancellable, error)
      || !(dfs_waker_is_asleep (self) ? wake (self, cancellable, error)
                                      : catch_up (self, id, cancellable, error)))
    return FALSE;
  self->known_waking = MAX (read_waking (self), 0);
  return TRUE;
}
