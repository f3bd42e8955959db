#include "pool/operations/expiry.h"

#include "base/backoff.h"
#include "base/report.h"
#include "pool/migrate.h"
#include "pool/operations/operation.h"

#define NEVER G_MAXINT64

enum
{
  DAY = 24 * 3600,
  WARNING_PART = 7, /* of a lifetime, and at most a day */
  RETRY_SECONDS = 30,
  LONGEST_SLEEP_SECONDS = 3600, /* our timers stand still while the machine is suspended */
};

/* What has been done about one sandbox's or snapshot's expiry. Times are Unix seconds. */
typedef struct
{
  gint64 warned;        /* the expiry that errors has warned of */
  gint64 spared;        /* an expiry that is not ours to enforce */
  gint64 next_deletion; /* no attempt before this; NEVER during one */
  guint round;          /* the timer's last pass that found it listed */
} Watch;

struct DfsExpiry
{
  const DfsPoolContext *context;
  DfsRoster *roster;
  DfsSnapshots *snapshots;

  GMutex lock; /* for all that follows */
  GCond woken;
  GHashTable *watches; /* "sandbox ID" or "snapshot ID" to Watch */
  guint round;
};

typedef struct
{
  DfsExpiry *timer;
  DfsSandbox *sandbox;
} Deletion;

DfsExpiry *
dfs_expiry_new (DfsRoster *roster, DfsSnapshots *snapshots)
{
  DfsExpiry *self = g_new (DfsExpiry, 1);
  *self = (DfsExpiry){ dfs_roster_get_context (roster), roster, snapshots,
                       .watches = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) };
  g_mutex_init (&self->lock);
  g_cond_init (&self->woken);
  return self;
}

void
dfs_expiry_free (DfsExpiry *self)
{
  g_hash_table_unref (self->watches);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->woken);
  g_free (self);
}

void
dfs_expiry_wake (DfsExpiry *self)
{
  DFS_LOCK (&self->lock);
  g_cond_signal (&self->woken);
}

static gint64
unix_now (void)
{
  return dfs_real_time () / G_USEC_PER_SEC;
}

static Watch *
find_watch (DfsExpiry *self, const char *noun, const char *id)
{
  DFS_ASSERT_LOCKED (&self->lock);
  g_autofree char *key = g_strconcat (noun, " ", id, NULL);
  Watch *watch = g_hash_table_lookup (self->watches, key);
  if (watch == NULL)
    {
      watch = g_new0 (Watch, 1);
      g_hash_table_insert (self->watches, g_steal_pointer (&key), watch);
    }
  watch->round = self->round;
  return watch;
}

/* The provider's clock may be behind ours, so both must agree. */
static gint64
deletion_time (const DfsPoolContext *context, const char *name, const DfsSandboxInfo *info)
{
  if (info->expires == 0)
    return NEVER;
  if (!dfs_context_can (context, DFS_CAN_EXPIRE))
    return info->expires;
  gint64 end = dfs_member_load_ttl_end (context->provider, name, info->id);
  return end != 0 ? MAX (info->expires, end) : NEVER;
}

/* Another process may have moved the expiry. */
static gboolean
is_due (DfsSandbox *sandbox, GCancellable *cancellable)
{
  const DfsPoolContext *context = dfs_sandbox_get_context (sandbox);
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  g_autoptr (DfsSandboxInfo) info = dfs_provider_ask (context->provider, id, cancellable, NULL);
  if (info == NULL)
    return FALSE;
  if (info->state == DFS_STATE_GONE
      || deletion_time (context, dfs_sandbox_get_name (sandbox), info) <= unix_now ())
    return TRUE;
  dfs_lifecycle_set_details (dfs_sandbox_get_lifecycle (sandbox), info);
  return FALSE;
}

static void
delete_if_due (gpointer data, GCancellable *cancellable)
{
  g_autofree Deletion *deletion = data;
  g_autoptr (DfsSandbox) sandbox = deletion->sandbox;
  DfsExpiry *self = deletion->timer;
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  DfsOp op = { .kind = DFS_OP_EXPIRE, .is_needed = is_due };
  g_autoptr (GError) failure = NULL;
  if (!dfs_operate (sandbox, &op, cancellable, &failure))
    dfs_sandbox_fail (sandbox, &failure, NULL);
  else if (!op.skipped)
    {
      g_autoptr (GError) notice = NULL;
      dfs_fail (&notice, DFS_ERROR_NOT_FOUND, "Give the next one a longer ttl if you need it",
                "The sandbox reached its TTL and was deleted");
      dfs_report (self->context->name, dfs_sandbox_get_name (sandbox), notice);
    }

  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  gboolean moved = deletion_time (self->context, info->name, info) > unix_now ();
  DFS_LOCK (&self->lock);
  find_watch (self, "sandbox", id)->next_deletion = moved ? 0 : unix_now () + RETRY_SECONDS;
  g_cond_signal (&self->woken);
}

static gboolean
start_deletion (DfsExpiry *self, DfsSandbox *sandbox)
{
  Deletion *deletion = g_new (Deletion, 1);
  *deletion = (Deletion){ self, dfs_sandbox_ref (sandbox) };
  if (dfs_task_group_spawn (self->context->tasks, delete_if_due, deletion, NULL))
    return TRUE;
  dfs_sandbox_unref (sandbox);
  g_free (deletion);
  return FALSE;
}

static gint64
warning_time (gint64 created, gint64 expires)
{
  return expires - (created != 0 ? CLAMP ((expires - created) / WARNING_PART, 1, DAY) : DAY);
}

static void
warn (DfsExpiry *self, const char *sandbox, const char *what, gint64 expires, const char *remedy)
{
  g_autoptr (GDateTime) time = g_date_time_new_from_unix_utc (expires);
  if (time == NULL || expires < unix_now ())
    return;
  g_autofree char *when = g_date_time_format_iso8601 (time);
  g_autoptr (GError) warning = NULL;
  dfs_fail (&warning, DFS_ERROR_NOT_FOUND, remedy, "%s expires at %s", what, when);
  dfs_report (self->context->name, sandbox, warning);
}

static const char *
how_to_keep (DfsExpiry *self, DfsSandbox *sandbox)
{
  if (dfs_sandbox_is_attached (sandbox))
    return "Extend it with the tool that made it, or copy its files out";
  return dfs_context_can (self->context, DFS_CAN_MOVE_TTL)
             ? "{ctl ttl DURATION} to keep it"
             : "Fork it, make a snapshot, or copy its files out";
}

/* Both of these do what is due, and return when to look again. */

static gint64
check_sandbox (DfsExpiry *self, DfsSandbox *sandbox, gint64 now)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  if (info->expires == 0 || info->id == NULL)
    return NEVER;
  Watch *watch = find_watch (self, "sandbox", info->id);
  if (info->expires == watch->spared)
    return NEVER;
  gint64 warning = warning_time (info->created, info->expires);
  if (now < warning)
    return warning;
  if (watch->warned != info->expires)
    warn (self, info->name, "The sandbox", info->expires, how_to_keep (self, sandbox));
  watch->warned = info->expires;
  if (now < info->expires)
    return info->expires;

  gint64 due =
      dfs_sandbox_is_attached (sandbox) ? NEVER : deletion_time (self->context, info->name, info);
  if (due == NEVER)
    watch->spared = info->expires;
  due = MAX (due, watch->next_deletion);
  if (now < due)
    return due;
  watch->next_deletion = start_deletion (self, sandbox) ? NEVER : now + RETRY_SECONDS;
  return watch->next_deletion;
}

static gint64
check_snapshot (DfsExpiry *self, const DfsSnapshotInfo *info, gint64 now)
{
  Watch *watch = find_watch (self, "snapshot", info->id);
  if (info->expires == 0 || watch->warned != 0)
    return NEVER;
  gint64 warning = warning_time (info->created, info->expires);
  if (now < warning)
    return warning;
  g_autofree char *what = g_strconcat ("Snapshot ", info->name, NULL);
  warn (self, NULL, what, info->expires,
        "Create a sandbox from it and make a new snapshot of that");
  watch->warned = info->expires;
  return NEVER;
}

static gboolean
was_not_seen (gpointer key G_GNUC_UNUSED, gpointer watch, gpointer timer)
{
  return ((Watch *) watch)->round != ((DfsExpiry *) timer)->round;
}

static gint64
check_all (DfsExpiry *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  gint64 now = unix_now ();
  gint64 next = NEVER;
  self->round++;
  g_autoptr (GPtrArray) sandboxes = dfs_roster_peek (self->roster);
  for (guint i = 0; i < sandboxes->len; i++)
    {
      gint64 time = check_sandbox (self, sandboxes->pdata[i], now);
      next = MIN (next, time);
    }
  g_autoptr (GPtrArray) snapshots = dfs_snapshots_peek (self->snapshots);
  for (guint i = 0; i < snapshots->len; i++)
    {
      gint64 time = check_snapshot (self, snapshots->pdata[i], now);
      next = MIN (next, time);
    }
  g_hash_table_foreach_remove (self->watches, was_not_seen, self);
  return next == NEVER ? NEVER : MIN (next, now + LONGEST_SLEEP_SECONDS);
}

static void
run_timer (gpointer data, GCancellable *cancellable)
{
  DfsExpiry *self = data;
  DFS_LOCK (&self->lock);
  gint64 deadline;
  do
    {
      gint64 next = check_all (self);
      deadline = next == NEVER ? DFS_FOREVER
                               : dfs_monotonic_time () + DFS_SECONDS (next) - dfs_real_time ();
    }
  while (dfs_cond_wait (&self->woken, &self->lock, deadline, cancellable, NULL));
}

static gboolean
has_ttls (DfsProvider *provider)
{
  g_autoptr (GPtrArray) records = dfs_sandbox_records_read (provider);
  for (guint i = 0; i < records->len; i++)
    if (dfs_sandbox_record_get (records->pdata[i], DFS_MEMBER_TTL_END) != NULL)
      return TRUE;
  return dfs_migrate_has_ttls (provider);
}

/* The timer sees only the roster. If the first list fails, nobody else may ask for another. */
static void
find_sandboxes_with_ttl (gpointer timer, GCancellable *cancellable)
{
  const DfsPoolContext *context = ((DfsExpiry *) timer)->context;
  for (guint failures = 1; has_ttls (context->provider); failures++)
    {
      g_autoptr (GError) failure = NULL;
      dfs_fetcher_ensure (context->sandbox_list, DFS_FOREVER, cancellable, &failure);
      if (!dfs_is_outage (failure)
          || !dfs_sleep (dfs_backoff (failures, DFS_SECONDS (1), DFS_SECONDS (RETRY_SECONDS)),
                         cancellable, NULL))
        return;
    }
}

gboolean
dfs_expiry_start (DfsExpiry *self, GError **error)
{
  return dfs_task_group_spawn (self->context->tasks, run_timer, self, error)
         && dfs_task_group_spawn (self->context->tasks, find_sandboxes_with_ttl, self, error);
}
