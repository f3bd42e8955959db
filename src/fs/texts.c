#include "fs/texts.h"

#include <errno.h>

#include "base/report.h"
#include "base/wait.h"
#include "pool/audit/line.h"
#include "pool/audit/reader.h"

enum
{
  AUDIT_LINES = 10000, /* of each share, which keeps an ls -l quick */
};

/* Takes @value, which is %NULL after a failure. */
static char *
json_file (json_object *value)
{
  g_autoptr (json_object) owned = value;
  if (owned == NULL)
    return NULL;
  int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  return g_strconcat (json_object_to_json_string_ext (owned, style), "\n", NULL);
}

static gint64
sum_over_pools (json_object *pools, const char *key)
{
  gint64 sum = 0;
  json_object_iter pool;
  json_object_object_foreachC (pools, pool) sum += dfs_json_get_int (pool.val, key, 0);
  return sum;
}

char *
dfs_text_of_stats (DfsFs *fs, const DfsTreeEntry *entry G_GNUC_UNUSED,
                   GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  static const char *const totals[] = { "pending_bytes", "pending_changes", "refused_changes" };
  json_object *pools = dfs_pools_describe_stats (fs->pools);
  json_object *stats = json_object_new_object ();
  dfs_json_set_string (stats, "version", PACKAGE_VERSION);
  dfs_json_set_int (stats, "pid", getpid ());
  dfs_json_set_string (stats, "mountpoint", fs->mountpoint);
  dfs_json_set_string (stats, "state_dir", fs->state_dir);
  for (gsize i = 0; i < G_N_ELEMENTS (totals); i++)
    dfs_json_set_int (stats, totals[i], sum_over_pools (pools, totals[i]));
  json_object_object_add (stats, "pools", pools);
  return json_file (stats);
}

char *
dfs_text_of_errors (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry,
                    GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  return dfs_report_dup_lines (entry->pool,
                               entry->sandbox ? dfs_sandbox_get_name (entry->sandbox) : NULL);
}

char *
dfs_text_of_audit (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable, GError **error)
{
  if (!dfs_may_wait (cancellable, error))
    return NULL;
  const DfsAuditQuery query = { entry->pool, dfs_sandbox_get_name (entry->sandbox),
                                .newest = AUDIT_LINES };
  g_autoptr (DfsAuditReader) reader = dfs_audit_reader_new (fs->state_dir, &query);
  g_autoptr (GPtrArray) lines = dfs_audit_reader_next (reader, error);
  if (lines == NULL)
    return NULL;
  GString *text = g_string_new (NULL);
  for (guint i = 0; i < lines->len; i++)
    {
      g_autofree char *line = dfs_audit_line_render (lines->pdata[i], FALSE);
      if (line != NULL)
        g_string_append_printf (text, "%s\n", line);
    }
  return g_string_free (text, FALSE);
}

char *
dfs_text_of_pool (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable G_GNUC_UNUSED,
                  GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  return pool != NULL ? json_file (dfs_pool_describe (pool)) : NULL;
}

char *
dfs_text_of_snapshot (DfsFs *fs, const DfsTreeEntry *entry, GCancellable *cancellable,
                      GError **error)
{
  g_autoptr (DfsPool) pool = dfs_pools_lookup (fs->pools, entry->pool, error);
  return pool != NULL
             ? json_file (dfs_pool_describe_snapshot (pool, entry->name, cancellable, error))
             : NULL;
}

char *
dfs_text_of_sandbox (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry, GCancellable *cancellable,
                     GError **error)
{
  return json_file (dfs_sandbox_describe (entry->sandbox, cancellable, error));
}

static char *
state_text (DfsState state, GError **error)
{
  if (state != DFS_STATE_GONE)
    return g_strconcat (dfs_state_name (state), "\n", NULL);
  dfs_request_refuse (error, ESTALE);
  return NULL;
}

char *
dfs_text_of_status (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry, GCancellable *cancellable,
                    GError **error)
{
  DfsState state;
  if (!dfs_sandbox_get_state (entry->sandbox, &state, cancellable, error))
    return NULL;
  return state_text (state, error);
}

char *
dfs_text_of_known_status (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry,
                          GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  return state_text (dfs_sandbox_peek_state (entry->sandbox), error);
}

char *
dfs_text_of_exit_code (DfsFs *fs G_GNUC_UNUSED, const DfsTreeEntry *entry,
                       GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  g_autoptr (DfsJob) job = dfs_sandbox_ref_last_job (entry->sandbox);
  DfsJobResult result;
  if (job == NULL || !dfs_job_get_result (job, &result))
    return g_strdup ("");
  return g_strdup_printf ("%d\n", result.exit_code);
}
