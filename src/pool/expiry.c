/* Warns before things expire, and deletes a sandbox at the TTL that a user gave it. */
#include "pool/private.h"

#define NEVER G_MAXINT64

enum
{
  DAY = 24 * 3600,
  WARNING_PART = 7, /* of a lifetime, and at most a day */
  RETRY_SECONDS = 30,
  LONGEST_SLEEP_SECONDS = 3600, /* our timers stand still while the machine is suspended */
};

static gint64
unix_now (void)
{
  return g_get_real_time () / G_USEC_PER_SEC;
}

/* The provider's clock may be behind ours, so both must agree. */
static gint64
deletion_time (DfsPool *self, const DfsSandboxInfo *info)
{
  if (info->expires == 0)
    return NEVER;
  if ((self->provider->capabilities & DFS_CAN_EXPIRE) == 0)
    return info->expires;
  gint64 end = dfs_ttls_get_end (self->ttls, info->id);
  return end != 0 ? MAX (info->expires, end) : NEVER;
}

static void
delete_if_due (gpointer data, GCancellable *cancellable)
{
  g_autoptr (DfsSandbox) sandbox = data;
  DfsPool *self = sandbox->pool;
  g_autofree char *id = dfs_gate_dup_id (sandbox->gate);
  /* Another mount may have moved the expiry. */
  g_autoptr (DfsSandboxInfo) info = dfs_pool_ask (self, id, cancellable, NULL);
  gboolean gone = info != NULL && info->state == DFS_STATE_GONE;
  gboolean moved = info != NULL && !gone && deletion_time (self, info) > unix_now ();
  if (moved)
    dfs_gate_set_details (sandbox->gate, info);
  else if (info != NULL && dfs_sandbox_destroy (sandbox, cancellable, NULL))
    {
      g_autoptr (GError) notice = NULL;
      dfs_fail (&notice, DFS_ERROR_NOT_FOUND, "Give the next one a longer ttl if you need it",
                "The sandbox reached its TTL and was deleted");
      dfs_report (dfs_pool_get_name (self), dfs_sandbox_get_name (sandbox), notice);
    }

  DFS_LOCK (&self->lock);
  sandbox->next_deletion = moved ? 0 : unix_now () + RETRY_SECONDS;
  g_cond_broadcast (&self->changed);
}

static gint64
warning_time (gint64 created, gint64 expires)
{
  return expires - (created != 0 ? CLAMP ((expires - created) / WARNING_PART, 1, DAY) : DAY);
}

static void
warn (DfsPool *self, const char *sandbox, const char *what, gint64 expires, const char *remedy)
{
  g_autoptr (GDateTime) time = g_date_time_new_from_unix_utc (expires);
  if (time == NULL || expires < unix_now ())
    return;
  g_autofree char *when = g_date_time_format_iso8601 (time);
  g_autoptr (GError) warning = NULL;
  dfs_fail (&warning, DFS_ERROR_NOT_FOUND, remedy, "%s expires at %s", what, when);
  dfs_report (dfs_pool_get_name (self), sandbox, warning);
}

/* Both of these do what is due, and return when to look again. */

static gint64
tend_sandbox (DfsPool *self, DfsSandbox *sandbox, gint64 now)
{
  g_autoptr (DfsSandboxInfo) info = dfs_gate_dup_info (sandbox->gate);
  if (info->expires == 0 || info->id == NULL || info->state == DFS_STATE_GONE
      || info->expires == sandbox->spared_expiry)
    return NEVER;
  gint64 warning = warning_time (info->created, info->expires);
  if (now < warning)
    return warning;
  if (sandbox->warned_expiry != info->expires)
    warn (self, info->name, "The sandbox", info->expires,
          (self->provider->capabilities & DFS_CAN_MOVE_TTL) != 0
              ? "Write 'ttl SECONDS' to its ctl to keep it"
              : "Fork it, make a snapshot, or copy its files out");
  sandbox->warned_expiry = info->expires;
  if (now < info->expires)
    return info->expires;

  gint64 due = deletion_time (self, info);
  if (due == NEVER)
    sandbox->spared_expiry = info->expires;
  due = MAX (due, sandbox->next_deletion);
  if (now < due)
    return due;
  sandbox->next_deletion = NEVER;
  if (!dfs_task_group_spawn (self->tasks, delete_if_due, dfs_sandbox_ref (sandbox), NULL))
    {
      sandbox->next_deletion = now + RETRY_SECONDS;
      dfs_sandbox_unref (sandbox);
    }
  return sandbox->next_deletion;
}

static gint64
tend_snapshot (DfsPool *self, DfsSnapshotEntry *entry, gint64 now)
{
  if (entry->info == NULL || entry->info->expires == 0 || entry->warned)
    return NEVER;
  gint64 warning = warning_time (entry->info->created, entry->info->expires);
  if (now < warning)
    return warning;
  g_autofree char *what = g_strconcat ("Snapshot ", entry->info->name, NULL);
  warn (self, NULL, what, entry->info->expires,
        "Create a sandbox from it and make a new snapshot of that");
  entry->warned = TRUE;
  return NEVER;
}

static gint64
tend_all (DfsPool *self)
{
  gint64 now = unix_now ();
  gint64 next = NEVER;
  GHashTableIter iter;
  gpointer item;
  g_hash_table_iter_init (&iter, self->sandboxes);
  while (g_hash_table_iter_next (&iter, NULL, &item))
    {
      gint64 time = tend_sandbox (self, item, now);
      next = MIN (next, time);
    }
  g_hash_table_iter_init (&iter, self->snapshots);
  while (g_hash_table_iter_next (&iter, NULL, &item))
    {
      gint64 time = tend_snapshot (self, item, now);
      next = MIN (next, time);
    }
  return next == NEVER ? NEVER : MIN (next, now + LONGEST_SLEEP_SECONDS);
}

static void
wake (GCancellable *cancellable G_GNUC_UNUSED, gpointer pool)
{
  dfs_pool_wake (pool);
}

void
dfs_pool_watch_expiry (gpointer pool, GCancellable *cancellable)
{
  DfsPool *self = pool;
  gulong handler = g_cancellable_connect (cancellable, G_CALLBACK (wake), self, NULL);
  g_mutex_lock (&self->lock);
  while (!g_cancellable_is_cancelled (cancellable))
    {
      gint64 next = tend_all (self);
      if (next == NEVER)
        g_cond_wait (&self->changed, &self->lock);
      else
        g_cond_wait_until (&self->changed, &self->lock,
                           g_get_monotonic_time () + DFS_SECONDS (next) - g_get_real_time ());
    }
  g_mutex_unlock (&self->lock);
  g_cancellable_disconnect (cancellable, handler);
}
