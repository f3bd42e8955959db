#include "pool/roster/losses.h"

#include "base/report.h"

enum
{
  KEPT_SECONDS = 30 * 24 * 3600,
};

static gboolean
is_mount (const DfsPoolContext *context)
{
  return context->cache_options != NULL;
}

static char *
explain_stop (const DfsSandboxInfo *info)
{
  g_autoptr (GDateTime) time = g_date_time_new_from_unix_utc (info->stopped);
  g_autofree char *when = time != NULL ? g_date_time_format_iso8601 (time) : NULL;
  g_autofree char *cause =
      info->stop_cause != NULL ? g_strdup_printf (" (%.200s)", info->stop_cause) : NULL;
  return g_strdup_printf ("The sandbox stopped at %s%s, and its processes from before are gone",
                          when ?: "an unknown time", cause ?: "");
}

json_object *
dfs_losses_describe_stop (const DfsSandboxInfo *info)
{
  if (info->stopped == 0)
    return NULL;
  json_object *stop = json_object_new_object ();
  g_autofree char *message = explain_stop (info);
  dfs_json_set_time (stop, "time", info->stopped);
  dfs_json_set_string (stop, "message", message);
  return stop;
}

static void
report_stop (DfsSandbox *sandbox, const DfsSandboxInfo *info)
{
  gboolean is_attached = dfs_sandbox_is_attached (sandbox);
  if (info->stopped == 0 && !is_attached)
    return;
  g_autoptr (json_object) reported = dfs_sandbox_load (sandbox, DFS_MEMBER_REPORTED_STOP);
  if (reported != NULL && json_object_get_int64 (reported) >= info->stopped)
    return;
  dfs_sandbox_store (sandbox, DFS_MEMBER_REPORTED_STOP, json_object_new_int64 (info->stopped),
                     NULL);
  /* That stop came before it was attached. */
  if (is_attached && reported == NULL)
    return;
  g_autofree char *message = explain_stop (info);
  g_autoptr (GError) notice = NULL;
  dfs_fail (&notice, DFS_ERROR_SANDBOX_FAILED, "Start its jobs and servers again", "%s", message);
  dfs_report (dfs_sandbox_get_context (sandbox)->name, info->name, notice);
}

void
dfs_losses_watch (DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  if (!is_mount (dfs_sandbox_get_context (sandbox)) || info->id == NULL
      || dfs_lifecycle_get_standing (dfs_sandbox_get_lifecycle (sandbox)).pinned)
    return;
  report_stop (sandbox, info);

  /* A list that lags may still show the short-lived sandbox that a command has just deleted. */
  gboolean is_old = info->created != 0
                    && info->created < (dfs_real_time () - DFS_LONGEST_LIST_LAG) / G_USEC_PER_SEC;
  if (!dfs_sandbox_is_attached (sandbox))
    dfs_sandbox_ensure_record (sandbox, is_old || dfs_sandbox_was_used (sandbox));
}

void
dfs_losses_note_stop (DfsSandbox *sandbox, const DfsSandboxInfo *info)
{
  if (!is_mount (dfs_sandbox_get_context (sandbox)))
    return;
  dfs_lifecycle_note_stop (dfs_sandbox_get_lifecycle (sandbox), info);
  g_autoptr (DfsSandboxInfo) known = dfs_sandbox_peek_info (sandbox);
  report_stop (sandbox, known);
}

static void
report_lost (const DfsPoolContext *context, const char *name, json_object *lost)
{
  g_autoptr (GError) notice = NULL;
  if (dfs_json_get_bool (lost, "expired"))
    dfs_fail (&notice, DFS_ERROR_NOT_FOUND, "Give the next one a longer ttl if you need it",
              "The sandbox reached its TTL and was deleted");
  else
    dfs_fail (&notice, DFS_ERROR_NOT_FOUND, "Make a new one, from a snapshot if you have one",
              "The sandbox %.200s has gone: its provider or someone else deleted it",
              dfs_json_get_string (lost, "id") ?: name);
  dfs_report (context->name, name, notice);
}

void
dfs_losses_report_gone (const DfsPoolContext *context, const char *name)
{
  g_autoptr (DfsSandboxRecord) seen = dfs_sandbox_record_read (context->provider, name);
  json_object *lost = dfs_sandbox_record_get (seen, DFS_MEMBER_LOST);
  gint64 oldest = dfs_real_time () / G_USEC_PER_SEC - KEPT_SECONDS;
  if (lost == NULL || (!is_mount (context) && dfs_json_get_int (lost, "time", 0) > oldest))
    return;
  if (is_mount (context))
    report_lost (context, name, lost);
  DfsSandboxRecord *record = dfs_sandbox_record_edit (context->provider, name);
  dfs_sandbox_record_set (record, DFS_MEMBER_LOST, NULL);
  dfs_sandbox_record_save (record, NULL);
  gboolean is_vacant = dfs_sandbox_record_get (record, DFS_MEMBER_ID) == NULL;
  dfs_sandbox_record_free (record);
  if (is_vacant)
    dfs_file_locks_remove (context->provider, name);
}
