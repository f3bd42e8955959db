#include "shell/write/copy.h"

#include <errno.h>

#include "base/wait.h"
#include "shell/write/step.h"

#include "shell/write/copy.sh.h"

enum
{
  MAX_REPLY_BYTES = 65536,
};

static void
add_check (DfsPlan *plan, const DfsCopyEnd *end)
{
  g_autofree char *path = g_shell_quote (end->path);
  DfsAssumed assumed = end->assumed;
  assumed.opened_at = 0; /* only the very file will do */
  dfs_plan_add_text (plan, "&&subject %s", path);
  dfs_step_add_assumptions (plan, &assumed);
  dfs_plan_add_text (plan, "&&find_intact_file");
}

static GString *
build_body (DfsProbe *probe, const DfsCopyRequest *request, const char *claim)
{
  g_autoptr (DfsPlan) plan = dfs_plan_new (probe);
  dfs_plan_add_text (plan, "check(){ :");
  add_check (plan, &request->from);
  add_check (plan, &request->to);
  dfs_plan_add_text (plan, "&&has_room %" G_GUINT64_FORMAT " \"$p\";}\n:", request->room);
  dfs_plan_add_command (plan, "dfs_copy", claim);
  dfs_shell_append (plan->script, request->from.path);
  dfs_shell_append (plan->script, request->to.path);
  dfs_plan_add_number (plan, request->from.offset);
  dfs_plan_add_number (plan, request->to.offset);
  dfs_plan_add_number (plan, request->length);
  dfs_shell_append (plan->script, request->empty ? "empty" : "");
  dfs_shell_append (plan->script, request->sparse ? "sparse" : "");
  return g_string_append (dfs_records_body (probe), plan->script->str);
}

static gboolean
parse_result (GBytes *reply, DfsCopyResult *out_result, GError **error)
{
  g_auto (DfsRecords) records = { 0 };
  dfs_records_init (&records, g_bytes_get_data (reply, NULL), g_bytes_get_size (reply));
  *out_result = (DfsCopyResult){ 0 };
  while (dfs_records_next (&records, NULL))
    {
      if (records.note == 'X')
        return TRUE;
      if (records.note == 'F')
        out_result->failure = dfs_errno_from_text (records.text, EIO);
      out_result->began |= records.note == 'F' || records.note == 'P';
      if (records.entry != NULL && out_result->began)
        {
          out_result->attrs = records.entry->attrs;
          out_result->clock = records.clock;
          return TRUE;
        }
    }
  return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Copy it again",
                   "A copy within the sandbox was cut off, or its target has gone");
}

gboolean
dfs_copy (DfsRemote *remote, DfsProbe *probe, const DfsCopyRequest *request,
          DfsCopyResult *out_result, GCancellable *cancellable, GError **error)
{
  g_autofree char *id = dfs_random_id (16);
  g_autofree char *claim = g_strconcat (probe->scratch, "/u.", id, NULL);
  g_autoptr (GString) body = build_body (probe, request, claim);
  DfsCall call = { .script = copy_sh, .body = body->str, .max_size = MAX_REPLY_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  /* The claim must bar any attempt that is still on its way. */
  if (reply != NULL && !call.delivery.uncertain)
    dfs_remote_remove_later (remote, claim);
  return reply != NULL && parse_result (reply, out_result, error);
}
