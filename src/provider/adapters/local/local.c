#include "provider/adapters/local/local.h"

#include "base/clock.h"
#include "base/config/variables.h"
#include "provider/adapters/local/bubblewrap.h"
#include "provider/adapters/local/copy.sh.h"
#include "provider/adapters/local/keep-variables.sh.h"
#include "provider/adapters/local/process-mark.h"
#include "provider/adapters/local/view.h"
#include "provider/lib/process/script.h"
#include "provider/lib/store/store-provider.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum
{
  MESSAGE_BYTES = 8 << 20,
  COMMAND_SECONDS = 3600,
};

typedef struct
{
  DfsStoreProvider base;
  char *working_dir; /* nullable */
  gboolean isolated;
  gboolean network;
} Local;

static gboolean
read_isolation (Local *self, const DfsPoolConfig *config, GError **error)
{
  const char *isolation = dfs_pool_config_get (config, "isolation") ?: "none";
  self->isolated = g_ascii_strcasecmp (isolation, "bubblewrap") == 0;
  if (!self->isolated && g_ascii_strcasecmp (isolation, "none") != 0)
    return dfs_pool_config_fail (config, "isolation", error, "Write none or bubblewrap",
                                 "there is no isolation '%s'", isolation);
  self->network = !self->isolated;
  if (!dfs_pool_config_get_bool (config, "allowEgress", &self->network, error))
    return FALSE;
  return self->network || self->isolated
         || dfs_pool_config_fail (config, "allowEgress", error,
                                  "Add isolation=bubblewrap, or remove the key",
                                  "a pool without isolation cannot keep commands off the network");
}

static void
kill_processes (const DfsRecord *record, gpointer unused G_GNUC_UNUSED)
{
  dfs_process_mark_signal (dfs_process_mark_of (record->folder), SIGKILL);
}

static gboolean
local_init (DfsProvider *provider, GError **error)
{
  Local *self = (Local *) provider;
  dfs_store_provider_init (&self->base);
  self->base.sandboxes.stop = kill_processes;
  self->working_dir = dfs_pool_config_dup_path (provider->config, "workingDir");
  if (!read_isolation (self, provider->config, error))
    return FALSE;

  provider->capabilities =
      DFS_CAN_PAUSE | DFS_CAN_SNAPSHOT | DFS_CAN_FORK | DFS_CAN_MOVE_TTL | DFS_CAN_STREAM;
  provider->isolation = "None: this pool isolates nothing, and its commands can do all that you "
                        "can.";
  if (self->isolated)
    {
      provider->capabilities |= DFS_CAN_ISOLATE | DFS_CAN_LIMIT_EGRESS;
      provider->isolation = "Namespaces made by bubblewrap, on this machine's kernel, with the "
                            "system read-only and your files out of sight.";
    }
  provider->network = self->network ? DFS_NETWORK_OPEN : DFS_NETWORK_NONE;
  provider->network_follows_keys = TRUE;
  provider->trusts_git = !self->isolated;
  provider->pause_keeps = "memory";
  provider->command_bytes = MESSAGE_BYTES;
  provider->reply_bytes = MESSAGE_BYTES;
  provider->command_seconds = COMMAND_SECONDS;
  return TRUE;
}

static void
local_finalize (DfsProvider *provider)
{
  Local *self = (Local *) provider;
  dfs_store_provider_finalize (&self->base);
  g_free (self->working_dir);
}

/* A literal env.PATH replaces the system's, also for the tools behind files/. */
static void
check_search_path (const DfsPoolConfig *config, GPtrArray *requirements)
{
  const char *path = g_hash_table_lookup (config->env, "PATH");
  if (path == NULL || dfs_variable_is_expanded ("PATH", path))
    return;
  g_auto (GStrv) folders = g_strsplit (path, ":", -1);
  for (char **folder = folders; *folder != NULL; folder++)
    {
      g_autofree char *program = g_build_filename (*folder, "head", NULL);
      if (access (program, X_OK) == 0)
        return;
    }
  dfs_requirements_add (requirements, "common tools in env.PATH", FALSE,
                        "none of its folders has head",
                        "End its value with :$PATH, which keeps the sandbox's own folders");
}

static void
local_check (DfsProvider *provider, GPtrArray *requirements)
{
  Local *self = (Local *) provider;
  dfs_require_programs (requirements, (const char *[]){ "sh", "head", "find", NULL });
  dfs_store_provider_check (&self->base, requirements);
  if (self->working_dir != NULL)
    {
      gboolean met = g_file_test (self->working_dir, G_FILE_TEST_IS_DIR)
                     && access (self->working_dir, X_OK) == 0;
      g_autofree char *detail =
          g_strconcat (self->working_dir, met ? "" : " is not a folder that you can enter", NULL);
      dfs_requirements_add (requirements, "folder workingDir", met, detail,
                            "Make the folder, or correct the key workingDir");
    }
  check_search_path (provider->config, requirements);
  if (self->isolated)
    dfs_bubblewrap_check (provider, self->network, requirements);
}

static char *
work_folder (const DfsRecord *record)
{
  return g_strdup (record->working_dir) ?: dfs_record_path (record, "work");
}

/* Runs @script with the folders @from and @to as its arguments. */
static gboolean
run_copy (Local *self, const char *script, const char *from, const char *to,
          GCancellable *cancellable, GError **error)
{
  const char *argv[] = { "/bin/sh", "-c", script, "sh", from, to, NULL };
  DfsSpawn spawn = { .argv = argv, .timeout = COMMAND_SECONDS };
  g_autoptr (DfsView) view = NULL;
  if (self->isolated)
    {
      /* Outside, a job could swap a folder for a symlink and have cp fetch the user's files. */
      view = dfs_view_new (&self->base.parent, FALSE, error);
      if (view == NULL)
        return FALSE;
      argv[4] = "/from";
      argv[5] = "/to";
      dfs_view_bind (view, from, argv[4], FALSE);
      dfs_view_bind (view, to, argv[5], TRUE);
      spawn.argv = dfs_view_finish (view, argv);
    }
  g_autoptr (DfsChild) child = dfs_child_run (&spawn, cancellable, error);
  return child != NULL
         && (dfs_child_succeeded (child)
             || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                          "Make the files readable, and check the state directory's free space",
                          "Cannot copy %s: %s", from, dfs_child_get_stderr (child)));
}

/* Fails if a delete or a restore took the files away while they were being copied. */
static gboolean
check_still_exists (const DfsRecord *record, GError **error)
{
  g_autoptr (DfsRecord) current = dfs_store_get (record->store, record->info.id, error);
  return current != NULL;
}

/* @source is nullable. */
static gboolean
fill_folders (Local *self, const DfsRecord *source, const DfsRecord *draft,
              GCancellable *cancellable, GError **error)
{
  g_autofree char *work = dfs_record_path (draft, "work");
  g_autofree char *home = dfs_record_path (draft, "home");
  if (g_mkdir_with_parents (work, 0755) != 0)
    return dfs_fail_errno (error, errno, "Cannot make %s", work);
  if (!dfs_make_folder (home, error))
    return FALSE;
  if (source == NULL)
    return TRUE;
  g_autofree char *old_work = work_folder (source);
  g_autofree char *old_home = dfs_record_path (source, "home");
  return run_copy (self, copy_sh, old_work, work, cancellable, error)
         && run_copy (self, copy_sh, old_home, home, cancellable, error)
         && check_still_exists (source, error);
}

/* A copy gets a working directory of its own, so it never overwrites the pool's workingDir. */
static DfsSandboxInfo *
create_from (Local *self, DfsStore *store, const char *source_id, const DfsCreateRequest *request,
             GCancellable *cancellable, GError **error)
{
  DfsProvider *provider = &self->base.parent;
  if (!dfs_store_provider_ensure_ready (provider, error))
    return NULL;
  g_autoptr (DfsRecord) source = source_id != NULL ? dfs_store_get (store, source_id, error) : NULL;
  if (source_id != NULL && source == NULL)
    return NULL;
  g_autoptr (DfsRecord) draft =
      dfs_store_draft (&self->base.sandboxes, request->name, request->ttl, cancellable, error);
  if (draft == NULL)
    return NULL;
  if (source == NULL && self->working_dir != NULL)
    draft->working_dir = realpath (self->working_dir, NULL) ?: g_strdup (self->working_dir);
  if (!fill_folders (self, source, draft, cancellable, error)
      || !dfs_store_publish (&self->base.sandboxes, draft, cancellable, error))
    return NULL;
  if (request->accepted != NULL)
    request->accepted (draft->info.id, request->accepted_data);
  return dfs_sandbox_info_copy (&draft->info);
}

static DfsSandboxInfo *
local_create (DfsProvider *provider, const DfsCreateRequest *request, GCancellable *cancellable,
              GError **error)
{
  Local *self = (Local *) provider;
  return create_from (self, &self->base.snapshots, request->from != NULL ? request->from->id : NULL,
                      request, cancellable, error);
}

static DfsSandboxInfo *
local_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
            GCancellable *cancellable, GError **error)
{
  Local *self = (Local *) provider;
  return create_from (self, &self->base.sandboxes, id, request, cancellable, error);
}

static gboolean
keep_variables (Local *self, const DfsRecord *old, const DfsRecord *draft,
                GCancellable *cancellable, GError **error)
{
  g_autofree char *old_home = dfs_record_path (old, "home");
  g_autofree char *home = dfs_record_path (draft, "home");
  (void) mkdir (old_home, 0700); /* a command may have removed it */
  return run_copy (self, keep_variables_sh, old_home, home, cancellable, error);
}

static DfsSandboxInfo *
local_restore (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
               GCancellable *cancellable, GError **error)
{
  Local *self = (Local *) provider;
  g_autoptr (DfsRecord) old = dfs_store_get (&self->base.sandboxes, id, error);
  if (old == NULL)
    return NULL;
  if (old->working_dir != NULL)
    {
      dfs_fail (error, DFS_ERROR_UNSUPPORTED,
                "Create a sandbox from the snapshot instead, and copy the files that you want",
                "A restore would overwrite your own folder %s, the workingDir of %s",
                old->working_dir, old->info.name);
      return NULL;
    }
  g_autoptr (DfsRecord) snapshot = dfs_store_get (&self->base.snapshots, request->from->id, error);
  g_autoptr (DfsRecord) draft =
      snapshot != NULL ? dfs_store_draft_replacement (old, request->ttl, cancellable, error) : NULL;
  if (draft == NULL)
    return NULL;
  g_autofree char *tmp = dfs_record_path (draft, "tmp");
  g_autofree char *var_tmp = dfs_record_path (draft, "var-tmp");
  if (!dfs_make_folder (tmp, error) || !dfs_make_folder (var_tmp, error)
      || !fill_folders (self, snapshot, draft, cancellable, error)
      || !keep_variables (self, old, draft, cancellable, error)
      || !dfs_store_replace (old, draft, cancellable, error))
    return NULL;
  if (request->accepted != NULL)
    request->accepted (draft->info.id, request->accepted_data);
  return dfs_sandbox_info_copy (&draft->info);
}

static gboolean
fill_snapshot (DfsProvider *provider, const char *id, DfsRecord *draft, GCancellable *cancellable,
               GError **error)
{
  Local *self = (Local *) provider;
  g_autoptr (DfsRecord) source = dfs_store_get (&self->base.sandboxes, id, error);
  if (source == NULL)
    return FALSE;
  draft->source = g_strdup (source->info.name);
  return fill_folders (self, source, draft, cancellable, error);
}

static DfsSnapshotInfo *
local_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                GCancellable *cancellable, GError **error)
{
  return dfs_store_take_snapshot (&((Local *) provider)->base.snapshots, provider, id, name, ttl,
                                  fill_snapshot, cancellable, error);
}

static gboolean
local_destroy (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  Local *self = (Local *) provider;
  return dfs_store_remove (&self->base.sandboxes, id, cancellable, error);
}

static DfsRecord *
lock_healthy (DfsProvider *provider, const char *id, DfsFd *out_lock, GCancellable *cancellable,
              GError **error)
{
  Local *self = (Local *) provider;
  g_autoptr (DfsRecord) record =
      dfs_store_lock (&self->base.sandboxes, id, out_lock, cancellable, error);
  if (record == NULL
      || (record->info.state != DFS_STATE_PAUSED && !dfs_record_check_running (record, error)))
    return NULL;
  return g_steal_pointer (&record);
}

static gboolean
local_pause (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) lock = -1;
  g_autoptr (DfsRecord) record = lock_healthy (provider, id, &lock, cancellable, error);
  if (record == NULL)
    return FALSE;
  record->info.state = DFS_STATE_PAUSED;
  if (!dfs_record_save (record, error))
    return FALSE;
  dfs_process_mark_signal (dfs_process_mark_of (record->folder), SIGSTOP);
  return TRUE;
}

static gboolean
local_resume (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) lock = -1;
  g_autoptr (DfsRecord) record = lock_healthy (provider, id, &lock, cancellable, error);
  if (record == NULL || record->info.state == DFS_STATE_RUNNING)
    return record != NULL;
  /* In this order, a crash leaves no stopped process in a sandbox whose record says running. */
  dfs_process_mark_signal (dfs_process_mark_of (record->folder), SIGCONT);
  record->info.state = DFS_STATE_RUNNING;
  return dfs_record_save (record, error);
}

static gboolean
local_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
               GError **error)
{
  g_auto (DfsFd) lock = -1;
  g_autoptr (DfsRecord) record = lock_healthy (provider, id, &lock, cancellable, error);
  if (record == NULL)
    return FALSE;
  record->info.expires = ttl != 0 ? dfs_real_time () / G_USEC_PER_SEC + ttl : 0;
  return dfs_record_save (record, error);
}

static char **
environment (const char *home, const char *tmp)
{
  const char *pairs[][2] = {
    { "PATH", DFS_SYSTEM_PATH },
    { "HOME", home },
    { "TMPDIR", tmp },
    { "LANG", "C.UTF-8" },
    { "USER", g_get_user_name () },
    { "LOGNAME", g_get_user_name () },
  };
  char **envp = g_new0 (char *, G_N_ELEMENTS (pairs) + 1);
  for (gsize i = 0; i < G_N_ELEMENTS (pairs); i++)
    envp[i] = g_strconcat (pairs[i][0], "=", pairs[i][1], NULL);
  return envp;
}

/* The pool's variables are the sandbox's environment, so env.PATH also picks the tools behind
 * files/. Our records stay in the sandbox's own $HOME and $TMPDIR. Each job expands the search
 * paths for itself. */
static void
append_variable (gpointer name, gpointer value, gpointer script)
{
  if (g_str_equal (name, "HOME") || g_str_equal (name, "TMPDIR")
      || dfs_variable_is_expanded (name, value))
    return;
  g_autofree char *quoted = g_shell_quote (value);
  g_string_append_printf (script, "command export %s=%s\n", (char *) name, quoted);
}

static char *
whole_script (Local *self, const char *first, const char *work, const char *script)
{
  g_autofree char *folder = g_shell_quote (work);
  GString *whole = g_string_new (first);
  g_string_append_printf (whole, "exec 3<&-; umask 022; cd %s || exit; unset OLDPWD\n", folder);
  g_hash_table_foreach (self->base.parent.config->env, append_variable, whole);
  g_string_append (whole, script);
  return g_string_free (whole, FALSE);
}

static DfsRecord *
get_running (Local *self, const char *id, GError **error)
{
  g_autoptr (DfsRecord) record = dfs_store_get (&self->base.sandboxes, id, error);
  return record != NULL && dfs_record_check_running (record, error) ? g_steal_pointer (&record)
                                                                    : NULL;
}

static DfsPipes *
open_plain (Local *self, const DfsRecord *record, const char *script, GError **error)
{
  g_autofree char *work = work_folder (record);
  g_autofree char *home = dfs_record_path (record, "home");
  g_autofree char *tmp = dfs_record_path (record, "tmp");
  g_auto (GStrv) envp = environment (home, tmp);
  g_autofree char *whole = whole_script (self, "read -r _ || exit; ", work, script);
  DfsSpawn spawn = { .argv = (const char *[]){ "/bin/sh", "/proc/self/fd/3", NULL },
                     .envp = (const char *const *) envp,
                     .script = whole,
                     .timeout = COMMAND_SECONDS };
  g_autoptr (DfsPipes) pipes = dfs_pipes_spawn (&spawn, error);
  if (pipes == NULL)
    return NULL;

  /* The shell waits for its line. Marking it before looking at the state again means that a pause,
   * a restore or a delete either is seen here or finds the process. */
  g_autoptr (DfsRecord) still = NULL;
  if (dfs_process_mark_apply (dfs_process_mark_of (record->folder), dfs_pipes_get_pid (pipes),
                              error))
    still = get_running (self, record->info.id, error);
  DfsExchange line = { .input = "\n", .input_size = 1 };
  g_autoptr (GBytes) sent = still != NULL ? dfs_pipes_exchange (pipes, &line, NULL, error) : NULL;
  if (sent != NULL)
    return g_steal_pointer (&pipes);
  dfs_pipes_kill (pipes);
  return NULL;
}

/* Commands may have removed any of the folders. A workingDir is not ours to make. */
static gboolean
prepare_folders (const DfsRecord *record, GError **error)
{
  const char *names[] = { "work", "home", "tmp", "var-tmp" };
  for (gsize i = 0; i < G_N_ELEMENTS (names); i++)
    {
      g_autofree char *path = dfs_record_path (record, names[i]);
      (void) mkdir (path, 0700);
    }
  return record->working_dir == NULL || g_file_test (record->working_dir, G_FILE_TEST_IS_DIR)
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Put it back, or delete the sandbox",
                      "The workingDir %s is gone", record->working_dir);
}

/* Returns: (transfer full): the record of a sandbox that is now ready for a command */
static DfsRecord *
prepare (Local *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsRecord) record = get_running (self, id, error);
  if (record == NULL || !prepare_folders (record, error))
    return NULL;
  if (!self->isolated)
    return g_steal_pointer (&record);
  g_auto (GStrv) envp = environment (DFS_BUBBLEWRAP_HOME, DFS_BUBBLEWRAP_TMP);
  DfsBubblewrapSpec spec = { &self->base.parent, &self->base.sandboxes, record, self->network,
                             (const char *const *) envp };
  return dfs_bubblewrap_ensure (&spec, cancellable, error) ? g_steal_pointer (&record) : NULL;
}

static gboolean
local_admit (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsRecord) record = prepare ((Local *) provider, id, cancellable, error);
  return record != NULL;
}

static DfsPipes *
local_open (DfsProvider *provider, const char *id, const char *script, GCancellable *cancellable,
            GError **error)
{
  Local *self = (Local *) provider;
  g_autoptr (DfsRecord) record = prepare (self, id, cancellable, error);
  if (record == NULL)
    return NULL;
  if (!self->isolated)
    return open_plain (self, record, script, error);
  g_autofree char *whole = whole_script (self, "", DFS_BUBBLEWRAP_WORK, script);
  return dfs_bubblewrap_open (record, whole, error);
}

static void
local_explain (DfsProvider *provider, const char *id, const char *stderr_text,
               GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  g_autoptr (DfsRecord) record = get_running ((Local *) provider, id, error);
  if (record != NULL)
    dfs_fail (error, DFS_ERROR_NOT_RUN, NULL, "No shell started: %s", stderr_text);
}

const DfsAdapter dfs_adapter_local = {
  .name = "local",
  .keys = (const char *const[]){ "workingDir", "isolation", "allowEgress", NULL },
  .size = sizeof (Local),
  .variables = dfs_view_secret_variables,
  .init = local_init,
  .finalize = local_finalize,
  .check = local_check,
  .list = dfs_store_provider_list,
  .get = dfs_store_provider_get,
  .create = local_create,
  .destroy = local_destroy,
  .exec = dfs_script_exec,
  .open = local_open,
  .explain = local_explain,
  .admit = local_admit,
  .pause = local_pause,
  .resume = local_resume,
  .set_ttl = local_set_ttl,
  .fork = local_fork,
  .restore = local_restore,
  .snapshot = local_snapshot,
  .list_snapshots = dfs_store_provider_list_snapshots,
  .delete_snapshot = dfs_store_provider_delete_snapshot,
};
