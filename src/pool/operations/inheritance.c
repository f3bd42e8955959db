#include "pool/operations/inheritance.h"

#include "base/report.h"
#include "job/variables.h"

enum
{
  /* A sandbox that was made this long after the mark is not the one that we asked for. */
  LATE_SECONDS = 3600,
};

static DfsRunner *
runner_of (DfsSandbox *sandbox)
{
  return dfs_jobs_get_runner (dfs_sandbox_get_jobs (sandbox));
}

/* Returns: (transfer full) (nullable) */
static json_object *
load_mark (DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_read (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox));
  return json_object_get (dfs_sandbox_record_get (record, DFS_MEMBER_INHERITED));
}

/* Takes @mark, which is nullable. */
static gboolean
save_mark (DfsSandbox *sandbox, json_object *mark, GError **error)
{
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox));
  dfs_sandbox_record_set (record, DFS_MEMBER_INHERITED, mark);
  return dfs_sandbox_record_save (record, error);
}

static gboolean
is_about (json_object *mark, DfsSandbox *sandbox)
{
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  return mark != NULL && !dfs_sandbox_is_attached (sandbox)
         && g_strcmp0 (dfs_json_get_string (mark, "except"), info->id) != 0
         && info->created - LATE_SECONDS <= dfs_json_get_int (mark, "begun", 0);
}

static json_object *
stamp (json_object *mark)
{
  dfs_json_set_int (mark, "begun", dfs_real_time () / G_USEC_PER_SEC);
  return mark;
}

json_object *
dfs_inheritance_new_mark (void)
{
  return stamp (json_object_new_object ());
}

/* The name may turn out to be taken, and that sandbox must stay as it is, mark included. */
gboolean
dfs_inheritance_expect (DfsSandbox *sandbox, gboolean *out_added, GError **error)
{
  g_autoptr (DfsSandboxRecord) record =
      dfs_sandbox_record_edit (dfs_sandbox_get_provider (sandbox), dfs_sandbox_get_name (sandbox));
  json_object *mark = dfs_sandbox_record_get (record, DFS_MEMBER_INHERITED);
  *out_added = mark == NULL;
  if (mark == NULL)
    {
      mark = json_object_new_object ();
      dfs_json_set_string (mark, "except", dfs_sandbox_record_get_string (record, DFS_MEMBER_ID));
      dfs_sandbox_record_set (record, DFS_MEMBER_INHERITED, mark);
    }
  stamp (mark);
  return dfs_sandbox_record_save (record, error);
}

/* Variables never change after a create, so the sandbox's own snapshot has the right ones. */
static gboolean
is_own_snapshot (DfsSandbox *sandbox, const char *snapshot, GCancellable *cancellable)
{
  g_autoptr (DfsSnapshotInfo) from = dfs_snapshots_find (
      dfs_sandbox_get_context (sandbox)->parts->snapshots, snapshot, cancellable, NULL);
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  return from != NULL && from->source != NULL
         && (g_str_equal (from->source, dfs_sandbox_get_name (sandbox))
             || g_strcmp0 (from->source, id) == 0);
}

gboolean
dfs_inheritance_expect_restore (DfsSandbox *sandbox, const char *snapshot,
                                GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) earlier = load_mark (sandbox);
  if (is_about (earlier, sandbox) && !dfs_json_get_bool (earlier, "keep"))
    return save_mark (sandbox, stamp (g_steal_pointer (&earlier)), error);

  /* A restore is the way out of a broken sandbox, so it goes on without an answer. */
  g_autoptr (GError) failure = NULL;
  g_autofree char *variables =
      dfs_sandbox_peek_state (sandbox) == DFS_STATE_RUNNING
          ? dfs_runner_fetch_variables (runner_of (sandbox), cancellable, &failure)
          : NULL;
  if (dfs_error_is_cancelled (failure))
    return dfs_propagate (error, &failure);
  g_autofree char *id = dfs_sandbox_dup_id (sandbox);
  json_object *mark = dfs_inheritance_new_mark ();
  dfs_json_set_string (mark, "except", id);
  if (variables != NULL)
    dfs_json_set_string (mark, "variables", variables);
  else
    dfs_json_set_bool (mark, is_own_snapshot (sandbox, snapshot, cancellable) ? "keep" : "lost",
                       TRUE);
  return save_mark (sandbox, mark, error);
}

void
dfs_inheritance_forget (DfsSandbox *sandbox)
{
  if (dfs_inheritance_is_marked (sandbox))
    save_mark (sandbox, NULL, NULL);
}

gboolean
dfs_inheritance_is_marked (DfsSandbox *sandbox)
{
  g_autoptr (json_object) mark = load_mark (sandbox);
  return mark != NULL;
}

gboolean
dfs_inheritance_is_pending (DfsSandbox *sandbox)
{
  g_autoptr (json_object) mark = load_mark (sandbox);
  return is_about (mark, sandbox);
}

static void
report_loss (DfsSandbox *sandbox)
{
  g_autoptr (GError) notice = NULL;
  dfs_fail (&notice, DFS_ERROR_SANDBOX_FAILED,
            "If it needs some, create a sandbox from the snapshot with them",
            "The sandbox did not answer before its restore, so it has no variables of create now");
  dfs_report (dfs_sandbox_get_context (sandbox)->name, dfs_sandbox_get_name (sandbox), notice);
}

gboolean
dfs_inheritance_drop (DfsSandbox *sandbox, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) mark = load_mark (sandbox);
  if (!is_about (mark, sandbox))
    return TRUE;
  DfsRunner *runner = runner_of (sandbox);
  if (!dfs_runner_drop_inherited (runner, dfs_json_get_bool (mark, "keep"), cancellable, error)
      || !dfs_runner_put_back_variables (runner, dfs_json_get_string (mark, "variables") ?: "",
                                         cancellable, error))
    return FALSE;
  if (dfs_json_get_bool (mark, "lost"))
    report_loss (sandbox);
  return save_mark (sandbox, NULL, error);
}
