#include "ctl/verbs.h"

#include <errno.h>

#include "pool/audit/log.h"
#include "pool/forward.h"
#include "pool/network.h"
#include "pool/sandbox/egress.h"
#include "pool/sandbox/grants.h"
#include "pool/started-jobs.h"

void
dfs_ctl_call_clear (DfsCtlCall *self)
{
  g_clear_pointer (&self->result, json_object_put);
  g_clear_pointer (&self->job, dfs_job_unref);
  g_clear_pointer (&self->added, dfs_sandbox_unref);
}

DfsJob *
dfs_ctl_new_job (const DfsCtlLine *line, const char *spill_dir, DfsOutputFunc output,
                 gpointer output_data, GError **error)
{
  DfsJobKind kind = line->op == DFS_CTL_START ? DFS_JOB_STARTED
                    : line->terminal          ? DFS_JOB_TERMINAL
                                              : DFS_JOB_EXEC;
  DfsJobSpec spec = { .kind = kind,
                      .name = line->name,
                      .size = { line->rows, line->columns },
                      .kept_bytes = line->terminal ? 1 : 0,
                      .command = line->command,
                      .cwd = g_strcmp0 (line->cwd, "") == 0 ? NULL : line->cwd,
                      .env = line->env,
                      .input = line->input,
                      .open_input = line->open_input,
                      .timeout = line->timeout,
                      .spill_dir = spill_dir,
                      .output = output,
                      .output_data = output_data };
  return dfs_job_new (&spec, error);
}

static gboolean
exec (DfsCtlCall *call, GError **error)
{
  if (call->job == NULL)
    call->job = dfs_ctl_new_job (call->line, call->spill_dir, NULL, NULL, error);
  if (call->job == NULL || !dfs_sandbox_run (call->sandbox, call->job, call->cancellable, error))
    return FALSE;
  dfs_result_set_end (call->result, call->job);
  return TRUE;
}

/* A missing network is the cause that a command's own message explains worst. */
static const char *
suggest_network (DfsSandbox *sandbox)
{
  switch (dfs_sandbox_get_network (sandbox))
    {
    case DFS_NETWORK_NONE:
      return "See its stderr. The sandbox has no network, so if the command needs a host, {ctl "
             "allow HOST}";
    case DFS_NETWORK_LISTED:
      return "See its stderr. The sandbox reaches only its allowed hosts, so if the command needs "
             "another, {ctl allow HOST}";
    default:
      return NULL;
    }
}

/* Only its first plain words, since errors are logged, and a variable, an option or a URL may hold
 * a secret. */
static char *
name_command (const char *command)
{
  g_autofree char *start = g_strndup (command, 1024);
  g_auto (GStrv) parts = g_regex_split_simple (
      "^\\s*(?:\\w+=[\\w./:-]*\\s+)*((?:[\\w./&|;][\\w./&|;+-]{0,60}(?:\\s+|$)){0,8})", start,
      G_REGEX_RAW, 0);
  if (g_strv_length (parts) < 3)
    return g_strdup ("...");
  return g_strchomp (g_strconcat (parts[1], *parts[2] != '\0' ? "..." : "", NULL));
}

static gboolean
must (DfsCtlCall *call, GError **error)
{
  if (!exec (call, error))
    return FALSE;
  int exit_code = (int) dfs_json_get_int (call->result, "exit_code", 0);
  if (exit_code == 0)
    return TRUE;
  g_autofree char *name = name_command (dfs_job_get_spec (call->job)->command);
  return dfs_fail (error, DFS_ERROR_COMMAND_FAILED, suggest_network (call->sandbox),
                   "'%s' ended with exit code %d, as job %s", name, exit_code,
                   dfs_job_get_id (call->job));
}

static gboolean
start (DfsCtlCall *call, GError **error)
{
  g_autoptr (DfsJob) job = dfs_ctl_new_job (call->line, NULL, NULL, NULL, error);
  if (job == NULL || !dfs_sandbox_run (call->sandbox, job, call->cancellable, error))
    return FALSE;
  dfs_json_set_string (call->result, "name", call->line->name);
  dfs_json_set_string (call->result, "id", dfs_job_get_id (job));
  return TRUE;
}

static gboolean
wait_for_job (DfsCtlCall *call, GError **error)
{
  g_autoptr (DfsStarted) job =
      dfs_sandbox_wait_started (call->sandbox, call->line->name, call->cancellable, error);
  if (job == NULL)
    return FALSE;
  dfs_started_describe (job, call->result);
  return TRUE;
}

static gboolean
kill_job (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_signal (call->sandbox, call->line->id, call->line->signal, call->cancellable,
                             error);
}

static gboolean
forward (DfsCtlCall *call, GError **error)
{
  guint local = dfs_sandbox_forward (call->sandbox, call->line->port, call->line->local,
                                     call->cancellable, error);
  if (local == 0)
    return FALSE;
  dfs_json_set_int (call->result, "port", call->line->port);
  dfs_json_set_int (call->result, "local", local);
  return TRUE;
}

static gboolean
unforward (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_unforward (call->sandbox, call->line->port, error);
}

static gboolean
reverse (DfsCtlCall *call, GError **error)
{
  if (call->line->local == 0)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "Give the port that the server here listens on", "LOCAL cannot be 0");
  guint local = call->line->local == DFS_SAME_PORT ? call->line->port : (guint) call->line->local;
  if (!dfs_sandbox_reverse (call->sandbox, call->line->port, local, call->cancellable, error))
    return FALSE;
  dfs_json_set_int (call->result, "port", call->line->port);
  dfs_json_set_int (call->result, "local", local);
  return TRUE;
}

static gboolean
unreverse (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_unreverse (call->sandbox, call->line->port, call->cancellable, error);
}

static gboolean
pause_sandbox (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_pause (call->sandbox, call->cancellable, error);
}

static gboolean
resume (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_resume (call->sandbox, call->cancellable, error);
}

static gboolean
snapshot (DfsCtlCall *call, GError **error)
{
  g_autofree char *name = dfs_sandbox_snapshot (call->sandbox, call->line->name, call->line->ttl,
                                                call->cancellable, error);
  if (name != NULL)
    dfs_json_set_string (call->result, "name", name);
  return name != NULL;
}

static gboolean
fork_sandbox (DfsCtlCall *call, GError **error)
{
  call->added =
      dfs_sandbox_fork (call->sandbox, call->line->name, call->line->ttl, call->cancellable, error);
  if (call->added != NULL)
    dfs_json_set_string (call->result, "name", call->line->name);
  return call->added != NULL;
}

static gboolean
restore (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_restore (call->sandbox, call->line->name, call->cancellable, error);
}

static gboolean
sync_sandbox (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_sync (call->sandbox, call->cancellable, error);
}

static gboolean
refresh_sandbox (DfsCtlCall *call, GError **error G_GNUC_UNUSED)
{
  dfs_provider_refresh (dfs_sandbox_get_provider (call->sandbox));
  dfs_sandbox_refresh (call->sandbox);
  return TRUE;
}

static gboolean
discard (DfsCtlCall *call, GError **error G_GNUC_UNUSED)
{
  dfs_sandbox_discard (call->sandbox);
  return TRUE;
}

static gboolean
trust_git (DfsCtlCall *call, GError **error)
{
  gboolean off = call->line->off;
  if (!dfs_sandbox_store (call->sandbox, DFS_MEMBER_TRUST_GIT,
                          off ? NULL : json_object_new_boolean (TRUE), error))
    return FALSE;
  dfs_audit (dfs_sandbox_get_provider (call->sandbox), dfs_sandbox_get_name (call->sandbox),
             DFS_AUDIT_ACTIONS, off ? "distrust-git" : "trust-git", NULL, NULL);
  return TRUE;
}

static gboolean
allow (DfsCtlCall *call, GError **error)
{
  const DfsNetworkOptions options = { .allow_hosts = (char *[]){ call->line->host, NULL } };
  if (!dfs_grants_add (call->sandbox, &options, call->cancellable, error))
    return FALSE;
  g_autoptr (GError) failure = NULL;
  if (dfs_sandbox_update_network (call->sandbox, call->cancellable, &failure)
      || !dfs_error_is (failure, DFS_ERROR_UNSUPPORTED))
    return TRUE;
  /* With the host in its list, every command would fail likewise. */
  dfs_grants_remove_host (call->sandbox, call->line->host, NULL);
  return dfs_propagate (error, &failure);
}

static gboolean
disallow (DfsCtlCall *call, GError **error)
{
  return dfs_grants_remove_host (call->sandbox, call->line->host, error);
}

static gboolean
set_ttl (DfsCtlCall *call, GError **error)
{
  return dfs_sandbox_set_ttl (call->sandbox, call->line->ttl, call->cancellable, error);
}

static gboolean
create (DfsCtlCall *call, GError **error)
{
  DfsCreateOptions options = { .name = call->line->name,
                               .from = call->line->from,
                               .template = call->line->template,
                               .ttl = call->line->ttl,
                               .env = call->line->env,
                               .network = &call->line->network };
  call->added = dfs_pool_create (call->pool, &options, call->cancellable, error);
  if (call->added == NULL)
    return FALSE;
  dfs_json_set_string (call->result, "name", call->line->name);
  if (!dfs_sandbox_wait_ready (call->added, call->cancellable, error))
    return FALSE;
  if (dfs_sandbox_connect (call->added, &call->line->network, call->cancellable, error))
    return TRUE;
  /* It is of no use without the network that was asked for. */
  dfs_sandbox_delete (call->added, call->cancellable, NULL);
  return FALSE;
}

static gboolean
attach (DfsCtlCall *call, GError **error)
{
  call->added = dfs_pool_attach (call->pool, call->line->name, call->line->id, call->line->root,
                                 call->cancellable, error);
  if (call->added == NULL)
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (call->added);
  dfs_json_set_string (call->result, "name", info->name);
  dfs_json_set_string (call->result, "id", info->id);
  return TRUE;
}

static gboolean
refresh_pool (DfsCtlCall *call, GError **error)
{
  dfs_provider_refresh (dfs_pool_get_provider (call->pool));
  return dfs_pool_refresh (call->pool, call->cancellable, error);
}

const DfsCtlVerb dfs_ctl_verbs[] = {
  { "exec", DFS_CTL_EXEC, DFS_CTL_OF_SANDBOX, DFS_FIELD_COMMAND,
    DFS_EXEC_FIELDS | DFS_FIELD_TTY | DFS_SIZE_FIELDS | DFS_FIELD_NAME, " COMMAND",
    "run it in files/; see stdout, stderr and exit_code", exec,
    DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_FILES },
  { "must", DFS_CTL_MUST, DFS_CTL_OF_SANDBOX, DFS_FIELD_COMMAND, DFS_EXEC_FIELDS, " COMMAND",
    "the same, but fail the write unless it exits with 0", must,
    DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_FILES },
  { "start", DFS_CTL_START, DFS_CTL_OF_SANDBOX, DFS_FIELD_COMMAND | DFS_FIELD_NAME, DFS_EXEC_FIELDS,
    " NAME COMMAND", "run it in the background; see jobs/NAME/", start,
    DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_FILES },
  { "wait", DFS_CTL_WAIT, DFS_CTL_OF_SANDBOX, DFS_FIELD_NAME, 0, " NAME",
    "return when that job has ended", wait_for_job, DFS_VERB_CHANGES_FILES },
  { "kill", DFS_CTL_KILL, DFS_CTL_OF_SANDBOX, DFS_FIELD_ID, DFS_FIELD_SIGNAL,
    " NAME|ID [signal=INT]",
    "end a job under jobs/, or one that info lists; or only send it that signal", kill_job,
    DFS_VERB_CHANGES_FILES },
  { "forward", DFS_CTL_FORWARD, DFS_CTL_OF_SANDBOX, DFS_FIELD_PORT, DFS_FIELD_LOCAL,
    " PORT [LOCAL]", "carry 127.0.0.1:LOCAL to that port in the sandbox; 0 picks a free one",
    forward, 0 },
  { "unforward", DFS_CTL_UNFORWARD, DFS_CTL_OF_SANDBOX, DFS_FIELD_PORT, 0, " PORT", "end that",
    unforward, 0 },
  { "reverse", DFS_CTL_REVERSE, DFS_CTL_OF_SANDBOX, DFS_FIELD_PORT, DFS_FIELD_LOCAL,
    " PORT [LOCAL]", "carry the sandbox's 127.0.0.1:PORT to 127.0.0.1:LOCAL here", reverse,
    DFS_VERB_CHANGES_FILES },
  { "unreverse", DFS_CTL_UNREVERSE, DFS_CTL_OF_SANDBOX, DFS_FIELD_PORT, 0, " PORT", "end that",
    unreverse, DFS_VERB_CHANGES_FILES },
  { "allow", DFS_CTL_ALLOW, DFS_CTL_OF_SANDBOX, DFS_FIELD_HOST, 0, " HOST",
    "let later commands reach example.com, *.example.com or example.com:5432", allow, 0 },
  { "disallow", DFS_CTL_DISALLOW, DFS_CTL_OF_SANDBOX, DFS_FIELD_HOST, 0, " HOST",
    "undo that, and close its connections", disallow, 0 },
  { "pause", DFS_CTL_PAUSE, DFS_CTL_OF_SANDBOX, 0, 0, "", "pause the sandbox", pause_sandbox,
    DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_FILES | DFS_VERB_CHANGES_LISTS },
  { "resume", DFS_CTL_RESUME, DFS_CTL_OF_SANDBOX, 0, 0, "", "resume it", resume,
    DFS_VERB_CHANGES_FILES | DFS_VERB_CHANGES_LISTS },
  { "snapshot", DFS_CTL_SNAPSHOT, DFS_CTL_OF_SANDBOX, 0, DFS_FIELD_NAME | DFS_FIELD_TTL,
    " [NAME] [ttl=DURATION]", "make ../.snapshots/NAME", snapshot,
    DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_LISTS },
  { "fork", DFS_CTL_FORK, DFS_CTL_OF_SANDBOX, DFS_FIELD_NAME, DFS_FIELD_TTL, " NAME [ttl=DURATION]",
    "make sandbox NAME from this one", fork_sandbox, DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_LISTS },
  { "restore", DFS_CTL_RESTORE, DFS_CTL_OF_SANDBOX, DFS_FIELD_NAME, 0, " SNAPSHOT",
    "put it back to that snapshot, which ends its jobs", restore,
    DFS_VERB_NEEDS_SYNC | DFS_VERB_CHANGES_FILES | DFS_VERB_CHANGES_LISTS },
  { "sync", DFS_CTL_SYNC, DFS_CTL_OF_SANDBOX, 0, 0, "", "wait for pending changes", sync_sandbox,
    DFS_VERB_NEEDS_SYNC },
  { "refresh", DFS_CTL_REFRESH, DFS_CTL_OF_SANDBOX, 0, 0, "", "forget what is cached",
    refresh_sandbox, DFS_VERB_CHANGES_FILES | DFS_VERB_CHANGES_LISTS },
  { "discard", DFS_CTL_DISCARD, DFS_CTL_OF_SANDBOX, 0, 0, "", "give up on refused changes", discard,
    0 },
  { "trust-git", DFS_CTL_TRUST_GIT, DFS_CTL_OF_SANDBOX, 0, DFS_FIELD_STATE, " [off]",
    "let git on this machine use the sandbox's hooks and any configuration", trust_git, 0 },
  { "ttl", DFS_CTL_TTL, DFS_CTL_OF_SANDBOX, DFS_FIELD_TTL, 0, " DURATION",
    "move the expiry, to such as 90, 15m, 2h or 7d from now", set_ttl, DFS_VERB_CHANGES_LISTS },
  { "create", DFS_CTL_CREATE, DFS_CTL_OF_POOL, DFS_FIELD_NAME,
    DFS_FIELD_FROM | DFS_FIELD_TEMPLATE | DFS_FIELD_TTL | DFS_FIELD_ENV | DFS_FIELD_ALLOW_HOSTS
        | DFS_FIELD_GATEWAYS | DFS_FIELD_REVERSES,
    " NAME [from=SNAPSHOT] [template=T] [ttl=DURATION] [env.KEY=VALUE] [allow_hosts=H,...] "
    "[gateways=G,...] [reverses=PORT[:LOCAL],...]",
    "make a sandbox and wait until it runs", create, DFS_VERB_CHANGES_LISTS },
  { "attach", DFS_CTL_ATTACH, DFS_CTL_OF_POOL, DFS_FIELD_NAME | DFS_FIELD_ID, DFS_FIELD_ROOT,
    " NAME ID [root=DIR]", "show a sandbox that something else made; rmdir only forgets it", attach,
    DFS_VERB_CHANGES_LISTS },
  { "refresh", DFS_CTL_REFRESH, DFS_CTL_OF_POOL, 0, 0, "", "list the pool again", refresh_pool,
    DFS_VERB_CHANGES_LISTS },
  { 0 },
};

const DfsCtlVerb *
dfs_ctl_find_verb (DfsCtlScope scope, const char *name)
{
  for (const DfsCtlVerb *verb = dfs_ctl_verbs; verb->name != NULL; verb++)
    if (verb->scope == scope && g_str_equal (verb->name, name))
      return verb;
  return NULL;
}
