/* The binary cannot list, so we keep the records. Its arguments go to Cloud Logging, so they hold
 * nothing of the user's: scripts, with their data and variables, go through stdin. */
#include "provider/adapters/cloud-run/cloud-run.h"

#include "base/wait.h"
#include "provider/lib/process/child.h"
#include "provider/lib/store/store-provider.h"

#include <unistd.h>

#define DEFAULT_BINARY "/usr/local/gcp/bin/sandbox"
/* Not in /tmp, which tars may leave out, nor in /workspace, where buildpacks put the service. */
#define GUEST_WORK "/differently/work"
#define GUEST_HOME "/differently/home"
#define ARCHIVE "files.tar"

#define START_TIMEOUT DFS_SECONDS (10)
#define START_INTERVAL DFS_MILLISECONDS (100)

enum
{
  MESSAGE_BYTES = 2 << 20,
  COMMAND_SECONDS = 3600,
  ARCHIVE_SECONDS = 300,
  PROBE_SECONDS = 30,
  DELETE_SECONDS = 10,
  MARGIN_SECONDS = 5,
};

typedef struct
{
  DfsStoreProvider base;
  char *binary;
  char **envp; /* for the binary; the guest inherits none of it */
  gboolean egress;
} CloudRun;

static void delete_guest (const DfsRecord *record, gpointer data);

static gboolean
cloud_run_init (DfsProvider *provider, GError **error)
{
  CloudRun *self = (CloudRun *) provider;
  dfs_store_provider_init (&self->base);
  self->base.sandboxes.stop = delete_guest;
  self->base.sandboxes.stop_data = self;
  self->binary = dfs_pool_config_dup_path (provider->config, "binary") ?: g_strdup (DEFAULT_BINARY);
  self->envp = g_environ_unsetenv (g_get_environ (), "E2B_API_KEY");
  self->envp = g_environ_unsetenv (self->envp, "DAYTONA_API_KEY");
  provider->capabilities =
      DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_LIMIT_EGRESS | DFS_CAN_ISOLATE | DFS_CAN_EXPIRE;
  provider->isolation = "gVisor, inside this Cloud Run instance; the guest can read the host's "
                        "files.";
  provider->command_bytes = MESSAGE_BYTES;
  provider->reply_bytes = MESSAGE_BYTES;
  provider->command_seconds = COMMAND_SECONDS;
  if (!dfs_pool_config_get_bool (provider->config, "allowEgress", &self->egress, error))
    return FALSE;
  provider->network = self->egress ? DFS_NETWORK_OPEN : DFS_NETWORK_NONE;
  return TRUE;
}

static void
cloud_run_finalize (DfsProvider *provider)
{
  CloudRun *self = (CloudRun *) provider;
  dfs_store_provider_finalize (&self->base);
  g_free (self->binary);
  g_strfreev (self->envp);
}

static void
cloud_run_check (DfsProvider *provider, GPtrArray *requirements)
{
  CloudRun *self = (CloudRun *) provider;
  gboolean met =
      g_file_test (self->binary, G_FILE_TEST_IS_REGULAR) && access (self->binary, X_OK) == 0;
  g_autofree char *detail =
      g_strconcat (self->binary, met ? "" : " is missing or not executable", NULL);
  dfs_requirements_add (requirements, "program sandbox", met, detail,
                        "Run in a container deployed with 'gcloud beta run deploy "
                        "--sandbox-launcher', or set the key binary");
  /* The guest's root is ours, so it has the programs that we have. */
  dfs_require_programs (requirements,
                        (const char *[]){ "sh", "base64", "find", "sleep", "timeout", NULL });
  dfs_store_provider_check (&self->base, requirements);
}

/* Returns: (transfer full): the argv for @verb on the sandbox of @record */
static char **
command (CloudRun *self, const char *verb, const DfsRecord *record, const char *const *rest)
{
  g_autofree char *guest = g_strconcat ("dly-", dfs_record_serial (record), NULL);
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add_many (builder, self->binary, verb, guest, NULL);
  g_strv_builder_addv (builder, (const char **) rest);
  return g_strv_builder_end (builder);
}

static DfsChild *
call (CloudRun *self, const char *verb, const DfsRecord *record, const char *const *rest,
      DfsSpawn spawn, GCancellable *cancellable, GError **error)
{
  g_auto (GStrv) argv = command (self, verb, record, rest);
  spawn.argv = (const char *const *) argv;
  spawn.envp = (const char *const *) self->envp;
  self->base.parent.stats.requests++;
  g_debug ("%s: sandbox %s %s", self->base.parent.config->name, verb, argv[2]);
  return dfs_child_run (&spawn, cancellable, error);
}

/* Returns: (transfer full): the binary's stderr, less what it prints even when all is well */
static char *
filter_stderr (DfsChild *child)
{
  g_auto (GStrv) lines = g_strsplit (dfs_child_get_stderr (child), "\n", -1);
  GString *text = g_string_new (NULL);
  for (char **line = lines; *line != NULL; line++)
    if (**line != '\0' && strstr (*line, "Failed to cleanup network namespace") == NULL
        && strstr (*line, "failed to unmount netns file") == NULL)
      g_string_append_printf (text, "%s%s", text->len > 0 ? "; " : "", *line);
  if (text->len == 0)
    g_string_append (text, "it gave no reason");
  return g_string_free (text, FALSE);
}

static gboolean
check_success (DfsChild *child, const char *verb, DfsError code, GError **error)
{
  if (child == NULL || dfs_child_succeeded (child))
    return child != NULL;
  g_autofree char *stderr_text = filter_stderr (child);
  return dfs_fail (error, code, "See /var/log/sandbox.log, and check the instance's free memory",
                   "'sandbox %s' failed: %s", verb, stderr_text);
}

/* Some builds hang here although the sandbox is gone within a second. */
static gboolean
try_delete (CloudRun *self, const DfsRecord *record)
{
  g_autoptr (DfsChild) child =
      call (self, "delete", record, (const char *[]){ "--force", NULL },
            (DfsSpawn){ .no_pipes = TRUE, .timeout = DELETE_SECONDS }, NULL, NULL);
  return child != NULL && dfs_child_succeeded (child);
}

/* A #DfsStopFunc, for a guest that failed or is still starting, and for the leftovers of an
 * interrupted removal. cloud_run_destroy() has already deleted a running one. */
static void
delete_guest (const DfsRecord *record, gpointer data)
{
  if (record->info.state != DFS_STATE_RUNNING)
    try_delete (data, record);
}

static gboolean
answers (CloudRun *self, const DfsRecord *record)
{
  g_autoptr (DfsChild) child =
      call (self, "exec", record, (const char *[]){ "--", "/bin/sh", "-c", ":", NULL },
            (DfsSpawn){ .timeout = DELETE_SECONDS }, NULL, NULL);
  return child != NULL && dfs_child_succeeded (child);
}

/* The record is our only way to find a guest, so it is kept until the guest has stopped. */
static gboolean
cloud_run_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  CloudRun *self = (CloudRun *) provider;
  g_autoptr (DfsRecord) record = dfs_store_get (&self->base.sandboxes, id, NULL);
  gboolean runs = record != NULL && record->info.state == DFS_STATE_RUNNING;
  if (runs && !try_delete (self, record) && answers (self, record))
    return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "See /var/log/sandbox.log, and try again",
                     "'sandbox delete' failed, and the sandbox still runs");
  return dfs_store_remove (&self->base.sandboxes, id, cancellable, error);
}

/* A guest that has ended took its files with it, so its record goes too. */
static gboolean
check_alive (CloudRun *self, const DfsRecord *record, DfsChild *child, GError **error)
{
  const char *stderr_text = dfs_child_get_stderr (child);
  if (dfs_child_succeeded (child)
      || (strstr (stderr_text, "is not running") == NULL
          && strstr (stderr_text, "no control socket found") == NULL))
    return TRUE;
  cloud_run_destroy (&self->base.parent, record->info.id, NULL, NULL);
  return dfs_fail (error, DFS_ERROR_NOT_FOUND, "Make a new sandbox",
                   "The sandbox %s has ended: it expired, was deleted, or its instance restarted",
                   record->info.name);
}

static gboolean
export_files (CloudRun *self, const DfsRecord *source, const DfsRecord *draft,
              GCancellable *cancellable, GError **error)
{
  if (!dfs_record_check_running (source, error))
    return FALSE;
  g_autofree char *archive = dfs_record_path (draft, ARCHIVE);
  g_autoptr (DfsChild) child =
      call (self, "tar", source, (const char *[]){ "--file", archive, NULL },
            (DfsSpawn){ .timeout = ARCHIVE_SECONDS }, cancellable, error);
  return child != NULL && check_alive (self, source, child, error)
         && check_success (child, "tar", DFS_ERROR_SANDBOX_FAILED, error);
}

static gboolean
fill_snapshot (DfsProvider *provider, const char *id, DfsRecord *draft, GCancellable *cancellable,
               GError **error)
{
  CloudRun *self = (CloudRun *) provider;
  g_autoptr (DfsRecord) source = dfs_store_get (&self->base.sandboxes, id, error);
  if (source == NULL)
    return FALSE;
  draft->source = g_strdup (source->info.name);
  return export_files (self, source, draft, cancellable, error);
}

static DfsSnapshotInfo *
cloud_run_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                    GCancellable *cancellable, GError **error)
{
  return dfs_store_take_snapshot (&((CloudRun *) provider)->base.snapshots, provider, id, name, ttl,
                                  fill_snapshot, cancellable, error);
}

/* The sandbox ends with its first command, so a sleep is its TTL even if we die. */
static gboolean
launch (CloudRun *self, const DfsRecord *record, const DfsCreateRequest *request,
        const char *archive, GError **error)
{
  guint ttl = request->ttl;
  g_autofree char *sleep = g_strdup_printf (
      "PATH=" DFS_SYSTEM_PATH "; exec sleep %u",
      ttl != 0 && ttl < G_MAXINT32 - MARGIN_SECONDS ? ttl + MARGIN_SECONDS : (guint) G_MAXINT32);
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  g_strv_builder_add_many (builder, "--detach", "--write", NULL);
  if (self->egress && !request->no_network)
    g_strv_builder_add (builder, "--allow-egress");
  if (archive != NULL)
    g_strv_builder_add_many (builder, "--import-tar", archive, NULL);
  g_strv_builder_add_many (builder, "--", "/bin/sh", "-c", sleep, NULL);
  g_auto (GStrv) rest = g_strv_builder_end (builder);
  g_autoptr (DfsChild) child =
      call (self, "run", record, (const char *const *) rest,
            (DfsSpawn){ .no_pipes = TRUE, .timeout = ARCHIVE_SECONDS }, NULL, error);
  return check_success (child, "run", DFS_ERROR_SANDBOX_FAILED, error);
}

/* `run --detach` succeeds even if the sandbox dies at once. */
static gboolean
await_start (CloudRun *self, const DfsRecord *record, GCancellable *cancellable, GError **error)
{
  DfsSpawn spawn = { .input = "PATH=" DFS_SYSTEM_PATH "; mkdir -p " GUEST_WORK " " GUEST_HOME "\n",
                     .timeout = PROBE_SECONDS };
  gint64 deadline = dfs_monotonic_time () + MIN (START_TIMEOUT, self->base.parent.retry_timeout);
  do
    {
      g_autoptr (DfsChild) child =
          call (self, "exec", record, (const char *[]){ "--", "/bin/sh", NULL }, spawn, cancellable,
                error);
      if (child == NULL || dfs_child_succeeded (child) || dfs_monotonic_time () >= deadline)
        return check_success (child, "exec", DFS_ERROR_SANDBOX_FAILED, error);
    }
  while (dfs_sleep (START_INTERVAL, cancellable, error));
  return FALSE;
}

/* Records how the start went: it failed if there is a @failure. */
static DfsSandboxInfo *
record_start (CloudRun *self, const DfsRecord *started, GError **failure, GError **error)
{
  g_auto (DfsFd) lock = -1;
  g_autoptr (DfsRecord) record =
      dfs_store_lock (&self->base.sandboxes, started->info.id, &lock, NULL, error);
  if (record == NULL || *failure != NULL)
    try_delete (self, started);
  if (record == NULL)
    return NULL;
  record->info.state = *failure == NULL ? DFS_STATE_RUNNING : DFS_STATE_ERROR;
  g_free (record->info.reason);
  record->info.reason = *failure == NULL ? NULL : g_strdup ((*failure)->message);
  if (!dfs_record_save (record, error) || (*failure != NULL && !dfs_propagate (error, failure)))
    return NULL;
  return dfs_sandbox_info_copy (&record->info);
}

/* Starts from the archive of @snapshot, or from a new one of @parent. Both are nullable. */
static DfsSandboxInfo *
create_from (CloudRun *self, const DfsRecord *snapshot, const DfsRecord *parent,
             const DfsCreateRequest *request, GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = &self->base.parent;
  if (!dfs_store_provider_ensure_ready (provider, error))
    return NULL;
  g_autoptr (DfsRecord) record =
      dfs_store_draft (&self->base.sandboxes, request->name, request->ttl, cancellable, error);
  if (record == NULL
      || (parent != NULL && !export_files (self, parent, record, cancellable, error)))
    return NULL;
  record->info.state = DFS_STATE_PROVISIONING;
  if (!dfs_store_publish (&self->base.sandboxes, record, cancellable, error))
    return NULL;
  if (request->accepted != NULL)
    request->accepted (record->info.id, request->accepted_data);

  const DfsRecord *holder = parent != NULL ? record : snapshot;
  g_autofree char *archive = holder != NULL ? dfs_record_path (holder, ARCHIVE) : NULL;
  g_autoptr (GError) failure = NULL;
  if (launch (self, record, request, archive, &failure))
    await_start (self, record, cancellable, &failure);
  if (parent != NULL)
    unlink (archive);
  return record_start (self, record, &failure, error);
}

static DfsSandboxInfo *
cloud_run_create (DfsProvider *provider, const DfsCreateRequest *request, GCancellable *cancellable,
                  GError **error)
{
  CloudRun *self = (CloudRun *) provider;
  if (request->from == NULL)
    return create_from (self, NULL, NULL, request, cancellable, error);
  g_autoptr (DfsRecord) snapshot = dfs_store_get (&self->base.snapshots, request->from->id, error);
  return snapshot != NULL ? create_from (self, snapshot, NULL, request, cancellable, error) : NULL;
}

/* The binary's own fork would copy the parent's sleep, and with it the parent's TTL. */
static DfsSandboxInfo *
cloud_run_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
                GCancellable *cancellable, GError **error)
{
  CloudRun *self = (CloudRun *) provider;
  g_autoptr (DfsRecord) parent = dfs_store_get (&self->base.sandboxes, id, error);
  return parent != NULL ? create_from (self, NULL, parent, request, cancellable, error) : NULL;
}

static DfsChild *
start_script (CloudRun *self, const DfsRecord *record, const DfsExecRequest *request,
              GError **error)
{
  /* Killing the binary leaves the guest's process running, so the guest keeps the time too. */
  guint timeout = request->timeout ?: COMMAND_SECONDS;
  g_autofree char *shell = g_strdup_printf (
      "export PATH=" DFS_SYSTEM_PATH " HOME=" GUEST_HOME "; timeout -s KILL %u sh", timeout);
  g_auto (GStrv) argv =
      command (self, "exec", record, (const char *[]){ "--", "/bin/sh", "-c", shell, NULL });
  /* The shell reads up to the bracket before it runs anything, so half a script has no effect.
   * With our own exit code always 0, a failure is the binary's. */
  g_autofree char *input =
      g_strconcat ("( cd ", request->in_workdir ? GUEST_WORK : "/", " || exit\n", request->script,
                   "\n) </dev/null 2>/dev/null; exit 0\n", NULL);
  return dfs_child_spawn (&(DfsSpawn){ .argv = (const char *const *) argv,
                                       .envp = (const char *const *) self->envp,
                                       .input = input,
                                       .timeout = timeout,
                                       .max_output = self->base.parent.reply_bytes },
                          error);
}

static GBytes *
cloud_run_exec (DfsProvider *provider, const char *id, const DfsExecRequest *request,
                GCancellable *cancellable, GError **error)
{
  CloudRun *self = (CloudRun *) provider;
  g_autoptr (DfsRecord) record = dfs_store_get (&self->base.sandboxes, id, error);
  if (record == NULL || !dfs_record_check_running (record, error))
    return NULL;
  g_autoptr (DfsChild) child = start_script (self, record, request, error);
  if (child == NULL)
    return NULL;
  g_autoptr (GBytes) output = dfs_child_finish_exec (child, provider, request, cancellable, error);
  if (output == NULL || !check_alive (self, record, child, error)
      || !check_success (child, "exec", DFS_ERROR_OUTCOME_UNKNOWN, error))
    return NULL;
  return g_steal_pointer (&output);
}

const DfsAdapter dfs_adapter_cloud_run = {
  .name = "cloud-run",
  .alias = "cloud_run",
  .keys = (const char *const[]){ "allowEgress", "binary", NULL },
  .size = sizeof (CloudRun),
  .init = cloud_run_init,
  .finalize = cloud_run_finalize,
  .check = cloud_run_check,
  .list = dfs_store_provider_list,
  .get = dfs_store_provider_get,
  .create = cloud_run_create,
  .destroy = cloud_run_destroy,
  .exec = cloud_run_exec,
  .fork = cloud_run_fork,
  .snapshot = cloud_run_snapshot,
  .list_snapshots = dfs_store_provider_list_snapshots,
  .delete_snapshot = dfs_store_provider_delete_snapshot,
};
