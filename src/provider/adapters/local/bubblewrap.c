#include "provider/adapters/local/bubblewrap.h"

#include "base/report.h"
#include "base/wait.h"
#include "provider/adapters/local/command-server.sh.h"
#include "provider/adapters/local/process-mark.h"
#include "provider/adapters/local/view.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#define REMEDY                                                                                     \
  "Install the package bubblewrap, and allow unprivileged user namespaces (see the sysctls "       \
  "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns)"

/* In the sandbox's folder. The sandbox sees run/ read-only, so it can plant nothing there. */
#define RUN "run"
#define REQUESTS RUN "/requests"
#define POLICY "policy"

enum
{
  START_SECONDS = 30,
  STEM_LENGTH = 16,
  MAX_GREETING_BYTES = 4096,
};

static gboolean
try_bubblewrap (DfsProvider *provider, gboolean network, GError **error)
{
  g_autoptr (DfsView) view = dfs_view_new (provider, network, error);
  if (view == NULL)
    return FALSE;
  DfsSpawn spawn = { .argv = dfs_view_finish (view, (const char *[]){ "true", NULL }),
                     .timeout = START_SECONDS };
  g_autoptr (DfsChild) child = dfs_child_run (&spawn, NULL, error);
  return child != NULL
         && (dfs_child_succeeded (child)
             || dfs_fail (error, DFS_ERROR_CONFIG, REMEDY, "bubblewrap cannot run: %s",
                          dfs_child_get_stderr (child)));
}

void
dfs_bubblewrap_check (DfsProvider *provider, gboolean network, GPtrArray *requirements)
{
  g_autoptr (GError) error = NULL;
  gboolean met = try_bubblewrap (provider, network, &error);
  dfs_requirements_add (requirements, "program bwrap", met,
                        met ? "it can make a sandbox" : error->message, REMEDY);
  dfs_require_programs (requirements, (const char *[]){ "setsid", "timeout", NULL });
}

/* Returns: (transfer full): a line for each thing that the server must have been started with */
static GPtrArray *
wanted_policy (const DfsBubblewrapSpec *spec)
{
  GPtrArray *lines = dfs_view_find_mounts (spec->record->working_dir);
  g_ptr_array_add (lines, g_strdup (spec->network ? "network" : "no network"));
  return lines;
}

static gboolean
policy_is_current (const DfsBubblewrapSpec *spec)
{
  g_autofree char *path = dfs_record_path (spec->record, POLICY);
  g_autofree char *text = NULL;
  if (!g_file_get_contents (path, &text, NULL, NULL))
    return FALSE;
  g_autoptr (GPtrArray) wanted = wanted_policy (spec);
  for (guint i = 0; i < wanted->len; i++)
    {
      g_autofree char *line = g_strconcat ("\n", wanted->pdata[i], "\n", NULL);
      if (strstr (text, line) == NULL)
        return FALSE;
    }
  return TRUE;
}

static gboolean
save_policy (const DfsBubblewrapSpec *spec, GPtrArray *policy, GError **error)
{
  g_autoptr (GString) text = g_string_new ("\n");
  for (guint i = 0; i < policy->len; i++)
    g_string_append_printf (text, "%s\n", (char *) policy->pdata[i]);
  g_autofree char *path = dfs_record_path (spec->record, POLICY);
  return dfs_replace_file (path, text->str, text->len, 0600, error);
}

/* Returns -1 if no server is listening. */
static DfsFd
open_requests (const DfsRecord *record)
{
  g_autofree char *path = dfs_record_path (record, REQUESTS);
  return open (path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

static void
bind_own (DfsView *view, const DfsRecord *record, const char *name, const char *guest)
{
  g_autofree char *path = dfs_record_path (record, name);
  dfs_view_bind (view, path, guest, !g_str_equal (name, RUN));
}

/* Returns: (transfer full): a script that detaches the server and prints its first line */
static char *
server_script (const DfsBubblewrapSpec *spec, GError **error)
{
  g_autoptr (DfsView) view = dfs_view_new (spec->provider, spec->network, error);
  if (view == NULL)
    return NULL;
  if (spec->record->working_dir != NULL)
    dfs_view_bind (view, spec->record->working_dir, DFS_BUBBLEWRAP_WORK, TRUE);
  else
    bind_own (view, spec->record, "work", DFS_BUBBLEWRAP_WORK);
  bind_own (view, spec->record, "home", DFS_BUBBLEWRAP_HOME);
  bind_own (view, spec->record, "tmp", DFS_BUBBLEWRAP_TMP);
  bind_own (view, spec->record, "var-tmp", "/var/tmp");
  bind_own (view, spec->record, RUN, "/run/differently");

  GString *script = g_string_new ("setsid -f");
  const char *command[] = { "sh", "-c", command_server_sh, NULL };
  for (const char *const *word = dfs_view_finish (view, command); *word != NULL; word++)
    {
      g_autofree char *quoted = g_shell_quote (*word);
      g_string_append_printf (script, " %s", quoted);
    }
  g_string_append (script, " </dev/null 2>&1 | head -n 1\n");
  return g_string_free (script, FALSE);
}

static gboolean
start_server (const DfsBubblewrapSpec *spec, GError **error)
{
  g_autofree char *run = dfs_record_path (spec->record, RUN);
  g_autofree char *requests = dfs_record_path (spec->record, REQUESTS);
  if (!dfs_make_folder (run, error))
    return FALSE;
  if (mkfifo (requests, 0600) != 0 && errno != EEXIST)
    return dfs_fail_errno (error, errno, "Cannot make %s", requests);

  g_autoptr (GPtrArray) policy = wanted_policy (spec);
  g_autofree char *script = server_script (spec, error);
  if (script == NULL || !save_policy (spec, policy, error))
    return FALSE;
  DfsSpawn spawn = { .argv = (const char *[]){ "/bin/sh", NULL },
                     .envp = spec->envp,
                     .input = script,
                     .timeout = START_SECONDS,
                     .max_output = MAX_GREETING_BYTES };
  g_autoptr (DfsChild) child = dfs_child_spawn (&spawn, error);
  if (child == NULL)
    return FALSE;
  if (!dfs_process_mark_apply (dfs_process_mark_of (spec->record->folder),
                               dfs_child_get_pid (child), error))
    {
      dfs_child_kill (child);
      return FALSE;
    }
  /* Not cancellable: the lock must stay held until the server listens. */
  g_autoptr (GBytes) output = dfs_child_wait (child, NULL, NULL, error);
  if (output == NULL)
    return FALSE;
  g_autofree char *greeting =
      g_strndup (g_bytes_get_data (output, NULL), g_bytes_get_size (output));
  return g_str_equal (g_strchomp (greeting), "ready")
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, REMEDY, "bubblewrap cannot run: %s",
                      greeting);
}

static void
stop_outdated_server (const DfsBubblewrapSpec *spec)
{
  g_autoptr (GError) notice = NULL;
  dfs_fail (&notice, DFS_ERROR_INVALID_STATE, "Start its background jobs again",
            "The sandbox's processes were ended, because allowEgress changed or a new mount "
            "point was in their sight");
  dfs_report (spec->provider->config->name, spec->record->info.name, notice);
  dfs_process_mark_signal (dfs_process_mark_of (spec->record->folder), SIGKILL);
}

static gboolean
server_listens (const DfsRecord *record)
{
  g_auto (DfsFd) fd = open_requests (record);
  return fd >= 0;
}

gboolean
dfs_bubblewrap_ensure (const DfsBubblewrapSpec *spec, GCancellable *cancellable, GError **error)
{
  if (server_listens (spec->record) && policy_is_current (spec))
    return TRUE;

  g_auto (DfsFd) lock = -1;
  g_autoptr (DfsRecord) record =
      dfs_store_lock (spec->store, spec->record->info.id, &lock, cancellable, error);
  if (record == NULL || !dfs_record_check_running (record, error))
    return FALSE;
  if (server_listens (record))
    {
      if (policy_is_current (spec))
        return TRUE;
      stop_outdated_server (spec);
    }
  return start_server (spec, error)
         && (server_listens (record)
             || dfs_fail (error, DFS_ERROR_NOT_RUN, REMEDY,
                          "The sandbox ended as soon as it started"));
}

static DfsFd
open_fifo (const char *path, int access)
{
  return mkfifo (path, 0600) == 0 ? open (path, access | O_NONBLOCK | O_CLOEXEC) : -1;
}

static gboolean
send_request (const DfsRecord *record, const char *line)
{
  /* Opened for reading too, it cannot raise SIGPIPE if the server has just died. */
  g_autofree char *path = dfs_record_path (record, REQUESTS);
  g_auto (DfsFd) fd = open (path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
  return fd >= 0 && write (fd, line, strlen (line)) > 0;
}

DfsPipes *
dfs_bubblewrap_open (const DfsRecord *record, const char *script, GError **error)
{
  g_autofree char *stem = dfs_random_id (STEM_LENGTH);
  const char *suffixes[] = { "sh", "in", "out", "done" };
  g_auto (GStrv) files = g_new0 (char *, G_N_ELEMENTS (suffixes) + 1);
  for (gsize i = 0; i < G_N_ELEMENTS (suffixes); i++)
    files[i] = g_strdup_printf ("%s/" RUN "/%s.%s", record->folder, stem, suffixes[i]);
  g_auto (DfsFd) input = open_fifo (files[1], O_RDWR);
  g_auto (DfsFd) output = input >= 0 ? open_fifo (files[2], O_RDONLY) : -1;
  g_auto (DfsFd) done = output >= 0 ? open_fifo (files[3], O_RDONLY) : -1;

  /* A server outlives upgrades, so we use only what every release's server supports: the script
   * opens its own stdin, and a timeout of 0 is none. */
  g_autofree char *whole = g_strconcat ("exec <\"${0%.sh}.in\"\n", script, NULL);
  g_autofree char *line = g_strdup_printf ("0 %s\n", stem);
  if (done >= 0 && g_file_set_contents_full (files[0], whole, -1, 0, 0600, NULL)
      && send_request (record, line))
    return dfs_pipes_adopt (g_steal_fd (&input), g_steal_fd (&output), g_steal_fd (&done),
                            g_steal_pointer (&files));

  dfs_fail (error, DFS_ERROR_NOT_RUN, "Check the free space of the state directory",
            "Cannot hand a command to the sandbox: %s", g_strerror (errno));
  for (char **file = files; *file != NULL; file++)
    unlink (*file);
  return NULL;
}
