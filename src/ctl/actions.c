#include "ctl/actions.h"

#include <errno.h>

#include "pool/forward.h"
#include "pool/started-jobs.h"

json_object *
dfs_result_new (void)
{
  json_object *result = json_object_new_object ();
  dfs_json_set_bool (result, "ok", TRUE);
  return result;
}

void
dfs_result_set_error (json_object *result, const GError *error)
{
  gboolean interrupted = dfs_error_is_cancelled (error);
  g_autofree char *message = dfs_error_describe (error);
  dfs_json_set_bool (result, "ok", FALSE);
  dfs_json_set_string (result, "error", interrupted ? "interrupted" : dfs_error_class (error));
  dfs_json_set_string (result, "message", interrupted ? "A signal ended the command." : message);
}

DfsJob *
dfs_act_new_job (const DfsCtlLine *command, const char *spill_dir, DfsOutputFunc output,
                 gpointer output_data, GError **error)
{
  DfsJobKind kind = command->op == DFS_CTL_START ? DFS_JOB_STARTED
                    : command->terminal          ? DFS_JOB_TERMINAL
                                                 : DFS_JOB_EXEC;
  DfsJobSpec spec = { .kind = kind,
                      .name = command->name,
                      .size = { command->rows, command->columns },
                      .kept_bytes = command->terminal ? 1 : 0,
                      .command = command->command,
                      .cwd = g_strcmp0 (command->cwd, "") == 0 ? NULL : command->cwd,
                      .env = command->env,
                      .input = command->input,
                      .open_input = command->open_input,
                      .timeout = command->timeout,
                      .spill_dir = spill_dir,
                      .output = output,
                      .output_data = output_data };
  return dfs_job_new (&spec, error);
}

gboolean
dfs_act_run_job (DfsSandbox *sandbox, DfsJob *job, DfsCtlOp op, json_object *result,
                 GCancellable *cancellable, GError **error)
{
  DfsJobResult end = { 0 };
  if (!dfs_sandbox_run (sandbox, job, cancellable, error))
    return FALSE;
  dfs_job_get_result (job, &end);
  dfs_json_set_string (result, "id", dfs_job_get_id (job));
  dfs_json_set_int (result, "exit_code", end.exit_code);
  dfs_json_set_bool (result, "timed_out", end.timed_out);
  if (op != DFS_CTL_MUST || end.exit_code == 0)
    return TRUE;
  g_set_error (error, DFS_ERRNO, EREMOTEIO, "Job %s ended with exit code %d; see stderr",
               dfs_job_get_id (job), end.exit_code);
  return FALSE;
}

DfsReply *
dfs_result_to_reply (json_object *result, DfsJob *job)
{
  DfsJobResult end;
  if (job == NULL || !dfs_job_get_result (job, &end))
    return dfs_reply_new (result, NULL);
  DfsOutput *out = dfs_job_get_output (job, DFS_STDOUT);
  DfsOutput *err = dfs_job_get_output (job, DFS_STDERR);
  if (dfs_output_get_size (out) < end.total[DFS_STDOUT]
      || dfs_output_get_size (err) < end.total[DFS_STDERR])
    dfs_json_set_bool (result, "truncated", TRUE);
  return dfs_reply_new (result, (DfsOutput *[]){ [DFS_STDOUT] = out, [DFS_STDERR] = err });
}

static gboolean
snapshot (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
          GCancellable *cancellable, GError **error)
{
  g_autofree char *name =
      dfs_sandbox_snapshot (sandbox, command->name, command->ttl, cancellable, error);
  if (name != NULL)
    dfs_json_set_string (result, "name", name);
  return name != NULL;
}

static gboolean
fork_sandbox (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
              GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandbox) copy =
      dfs_sandbox_fork (sandbox, command->name, command->ttl, cancellable, error);
  if (copy != NULL)
    dfs_json_set_string (result, "name", command->name);
  return copy != NULL;
}

static gboolean
start (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
       GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsJob) job = dfs_act_new_job (command, NULL, NULL, NULL, error);
  if (job == NULL || !dfs_sandbox_run (sandbox, job, cancellable, error))
    return FALSE;
  dfs_json_set_string (result, "name", command->name);
  dfs_json_set_string (result, "id", dfs_job_get_id (job));
  return TRUE;
}

static gboolean
wait_for_job (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
              GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsStarted) job =
      dfs_sandbox_wait_started (sandbox, command->name, cancellable, error);
  if (job == NULL)
    return FALSE;
  dfs_json_set_string (result, "name", job->name);
  dfs_json_set_string (result, "status", dfs_started_status_name (job));
  dfs_json_set_int (result, "exit_code", job->exit_code);
  dfs_json_set_bool (result, "timed_out", job->timed_out);
  if (job->cut || job->first[DFS_STDOUT] > 0 || job->first[DFS_STDERR] > 0)
    dfs_json_set_bool (result, "truncated", TRUE);
  return TRUE;
}

static gboolean
forward (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
         GCancellable *cancellable, GError **error)
{
  guint local = dfs_sandbox_forward (sandbox, command->port, command->local, cancellable, error);
  if (local == 0)
    return FALSE;
  dfs_json_set_int (result, "port", command->port);
  dfs_json_set_int (result, "local", local);
  return TRUE;
}

gboolean
dfs_act_on_sandbox (DfsSandbox *sandbox, const DfsCtlLine *command, json_object *result,
                    GCancellable *cancellable, GError **error)
{
  switch (command->op)
    {
    case DFS_CTL_START:
      return start (sandbox, command, result, cancellable, error);
    case DFS_CTL_WAIT:
      return wait_for_job (sandbox, command, result, cancellable, error);
    case DFS_CTL_FORWARD:
      return forward (sandbox, command, result, cancellable, error);
    case DFS_CTL_UNFORWARD:
      return dfs_sandbox_unforward (sandbox, command->port, error);
    case DFS_CTL_KILL:
      return dfs_sandbox_kill (sandbox, command->id, cancellable, error);
    case DFS_CTL_PAUSE:
      return dfs_sandbox_pause (sandbox, cancellable, error);
    case DFS_CTL_RESUME:
      return dfs_sandbox_resume (sandbox, cancellable, error);
    case DFS_CTL_SNAPSHOT:
      return snapshot (sandbox, command, result, cancellable, error);
    case DFS_CTL_FORK:
      return fork_sandbox (sandbox, command, result, cancellable, error);
    case DFS_CTL_RESTORE:
      return dfs_sandbox_restore (sandbox, command->name, cancellable, error);
    case DFS_CTL_SYNC:
      return dfs_sandbox_sync (sandbox, cancellable, error);
    case DFS_CTL_TTL:
      return dfs_sandbox_set_ttl (sandbox, command->ttl, cancellable, error);
    case DFS_CTL_REFRESH:
      dfs_sandbox_refresh (sandbox);
      return TRUE;
    case DFS_CTL_DISCARD:
      dfs_sandbox_discard (sandbox);
      return TRUE;
    default:
      return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, NULL, "%s is no action", command->verb);
    }
}

static gboolean
attach (DfsPool *pool, const DfsCtlLine *command, json_object *result, GCancellable *cancellable,
        GError **error)
{
  g_autoptr (DfsSandbox) sandbox =
      dfs_pool_attach (pool, command->name, command->id, command->root, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (sandbox);
  dfs_json_set_string (result, "name", info->name);
  dfs_json_set_string (result, "id", info->id);
  return TRUE;
}

gboolean
dfs_act_on_pool (DfsPool *pool, const DfsCtlLine *command, json_object *result,
                 GCancellable *cancellable, GError **error)
{
  if (command->op == DFS_CTL_REFRESH)
    return dfs_pool_refresh (pool, cancellable, error);
  if (command->op == DFS_CTL_ATTACH)
    return attach (pool, command, result, cancellable, error);
  DfsCreateOptions options = { .name = command->name,
                               .from = command->from,
                               .template = command->template,
                               .ttl = command->ttl,
                               .env = command->env };
  g_autoptr (DfsSandbox) sandbox = dfs_pool_create (pool, &options, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  dfs_json_set_string (result, "name", command->name);
  return dfs_sandbox_wait_ready (sandbox, cancellable, error);
}
