#include "gate/shared-quota.h"

#include <fcntl.h>

#include "base/backoff.h"
#include "gate/locks.h"
#include "provider/lib/limiter.h"

#define LOCK_TIMEOUT DFS_SECONDS (5)

enum
{
  BURST_PARTS = 10, /* a tenth of a minute's requests may go at once */
};

static DfsFd
open_schedule (DfsProvider *provider)
{
  g_autofree char *key = g_compute_checksum_for_string (
      G_CHECKSUM_SHA256, provider->quota_key ?: provider->config->name, -1);
  g_autofree char *folder = g_build_filename (provider->state_dir, "locks", "quota1", NULL);
  g_autofree char *path = g_build_filename (folder, key, NULL);
  return dfs_make_folder (folder, NULL) ? open (path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
}

/* A leaky bucket. The file holds the time at which it will be empty. Returns how long to wait
 * before trying again, or 0 once the request is counted. */
static gint64
try_to_take (DfsProvider *provider, GCancellable *cancellable)
{
  guint share = MAX (provider->requests_per_minute / 2, 1);
  guint burst = share / BURST_PARTS;
  gint64 interval = DFS_QUOTA_WINDOW / (share - burst);
  g_auto (DfsFd) fd = open_schedule (provider);
  /* With no state directory, each request waits for its own share of the minute. */
  if (fd < 0
      || !dfs_lock_wait (fd, "the quota", LOCK_EX, dfs_monotonic_time () + LOCK_TIMEOUT,
                         cancellable, NULL))
    return dfs_sleep (interval, cancellable, NULL) ? 0 : interval;

  gint64 now = dfs_real_time ();
  gint64 empty_at = 0;
  if (pread (fd, &empty_at, sizeof empty_at, 0) != sizeof empty_at || empty_at < now
      || empty_at > now + 2 * DFS_QUOTA_WINDOW)
    empty_at = now;
  gint64 wait = empty_at - now - (MAX (burst, 1) - 1) * interval;
  if (wait > 0)
    return wait;
  empty_at += interval;
  if (pwrite (fd, &empty_at, sizeof empty_at, 0) != sizeof empty_at)
    dfs_sleep (interval, cancellable, NULL);
  return 0;
}

gboolean
dfs_shared_quota_take (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  if (provider->requests_per_minute == 0)
    return TRUE;
  for (gint64 wait; (wait = try_to_take (provider, cancellable)) > 0;)
    if (!dfs_sleep (dfs_jitter (wait), cancellable, error))
      return FALSE;
  return TRUE;
}
