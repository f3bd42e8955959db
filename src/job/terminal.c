#include "job/terminal.h"

#include "job/run.h"
#include "job/tied.h"

#include "job/hold.py.h"
#include "job/inside.sh.h"
#include "job/prepare.sh.h"
#include "job/terminal.sh.h"

typedef struct
{
  DfsRunner *runner;
  DfsProbe *probe;
  DfsJob *job;
  GCancellable *cancellable;
} Terminal;

static DfsTerminalSize
size_of (DfsJob *job)
{
  DFS_LOCK (&job->lock);
  return job->size;
}

/* These two are in the scratch directory. */

static char *
script_name (DfsJob *job)
{
  return g_strconcat ("u.", job->id, ".sh", NULL);
}

static char *
record_name (DfsRunner *runner, DfsJob *job)
{
  if (job->name == NULL)
    return g_strconcat ("y.", job->id, NULL);
  g_autofree char *link = dfs_runner_link_name (runner, job->name);
  return g_build_filename (link, "terminal", NULL);
}

static void
append_paths (const Terminal *self, GString *text)
{
  g_autofree char *script = script_name (self->job);
  g_autofree char *record = record_name (self->runner, self->job);
  g_string_append_printf (text,
                          "dfs_file=$dfs_scratch/%s dfs_record=$dfs_spools/%s\n"
                          "[ ! -e \"$dfs_scratch/%s\" ] || dfs_record=$dfs_scratch/%s\n",
                          script, record, record, record);
}

/* This script is uploaded as a file, since it holds the user's variables and a stream's script
 * shows in ps. */
static GBytes *
write_inner_script (const Terminal *self)
{
  DfsTerminalSize size = size_of (self->job);
  g_autofree char *variables = dfs_runner_write_setup (self->runner, self->job);
  g_autofree char *setup = g_strconcat (variables, "dfs_set_term_variables\n", NULL);
  g_autofree char *cwd = dfs_job_dup_cwd (self->job, self->probe);
  GString *text = g_string_new (inside_sh);
  dfs_append_assignment (text, "dfs_scratch", self->probe->scratch);
  dfs_append_assignment (text, "dfs_spools", self->probe->spools);
  append_paths (self, text);
  g_string_append_printf (text, "dfs_init_terminal %u %u\n", size.rows, size.columns);
  dfs_append_call (text, "dfs_become", self->job->command, setup, cwd, NULL);
  return g_string_free_to_bytes (text);
}

/* Returns: (transfer full): the program that can hold a pty, "none", or "running" if the named
 * shell already runs */
static char *
prepare (const Terminal *self, GError **error)
{
  static const char *const answers[] = { "python3", "script", "none", "running", NULL };
  DfsJob *job = self->job;
  g_autoptr (GBytes) inner = write_inner_script (self);
  g_autofree char *file = script_name (job);
  g_autofree char *link = job->name != NULL ? dfs_runner_link_name (self->runner, job->name) : NULL;
  g_autofree char *cwd = dfs_job_dup_cwd (job, self->probe);
  g_autoptr (GString) after = g_string_new ("dfs_restore_locale\n");
  dfs_append_call (after, "dfs_prepare", file, cwd, link ?: "", NULL);
  g_autofree char *word = dfs_runner_ask_with_upload (self->runner, self->probe, prepare_sh, "",
                                                      inner, after->str, self->cancellable, error);
  if (word == NULL || g_strv_contains (answers, word))
    return g_steal_pointer (&word);
  dfs_job_fail_refused (job, self->probe, word, error);
  return NULL;
}

/* @owner: the job that will run the script */
static char *
write_script (const Terminal *self, DfsJob *owner, const char *holder, const char *ending)
{
  GString *script = dfs_tied_begin_script (owner, self->probe, terminal_sh);
  append_paths (self, script);
  if (g_str_equal (holder, "python3"))
    dfs_append_assignment (script, "dfs_python", hold_py);
  g_string_append (script, ending);
  return g_string_free (script, FALSE);
}

/* If two callers start a shell of one name at once, one gets EEXIST and enters the other's. */
static gboolean
start_shell (const Terminal *self, const char *holder, GError **error)
{
  DfsJob *job = self->job;
  g_autoptr (DfsJob) shell = dfs_job_new (
      &(DfsJobSpec){ .kind = DFS_JOB_SHELL, .name = job->name, .command = job->command }, error);
  if (shell == NULL)
    return FALSE;
  g_autofree char *ending =
      g_strdup_printf ("dfs_hold named-%s <>\"${dfs_record%%/*}/keys\"", holder);
  shell->script = write_script (self, shell, holder, ending);
  g_autoptr (GError) failure = NULL;
  return dfs_job_run_spooled (self->runner, shell, NULL, NULL, self->cancellable, &failure)
         || dfs_error_is (failure, DFS_ERROR_EXISTS) || dfs_propagate (error, &failure);
}

static gboolean
enter_shell (const Terminal *self, GError **error)
{
  DfsTerminalSize size = size_of (self->job);
  g_autofree char *ending = g_strdup_printf ("cd \"${dfs_record%%/*}\" && dfs_enter_shell %u %u",
                                             size.rows, size.columns);
  g_autofree char *script = write_script (self, self->job, "", ending);
  return dfs_tied_run (self->runner, self->job, script, self->cancellable, error);
}

static gboolean
run_unnamed (const Terminal *self, const char *holder, GError **error)
{
  g_autofree char *ending = g_strconcat ("dfs_hold ", holder, NULL);
  g_autofree char *script = write_script (self, self->job, holder, ending);
  if (!g_str_equal (holder, "none"))
    return dfs_tied_run (self->runner, self->job, script, self->cancellable, error);
  g_autofree char *guard =
      write_script (self, self->job, holder, "unset DIFFERENTLY_JOB; dfs_guard");
  return dfs_tied_run_on_terminal (self->runner, self->job, script, guard, self->cancellable,
                                   error);
}

gboolean
dfs_terminal_run (DfsRunner *runner, DfsJob *job, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (runner->remote, cancellable, error);
  Terminal self = { runner, probe, job, cancellable };
  g_autofree char *holder = probe != NULL ? prepare (&self, error) : NULL;
  if (holder == NULL)
    return FALSE;
  if (g_str_equal (holder, "none")
      && (job->name != NULL || runner->provider->adapter->open_terminal == NULL))
    {
      g_autofree char *file = script_name (job);
      g_autofree char *path = g_build_filename (probe->scratch, file, NULL);
      dfs_remote_remove_later (runner->remote, path);
      return dfs_fail (error, DFS_ERROR_UNSUPPORTED,
                       "Install python3 or util-linux's script there, or use a template with one",
                       "The sandbox has no program that can hold %s",
                       job->name != NULL ? "a named shell" : "a terminal");
    }
  if (job->name == NULL)
    return run_unnamed (&self, holder, error);
  return (g_str_equal (holder, "running") || start_shell (&self, holder, error))
         && enter_shell (&self, error);
}

gboolean
dfs_terminal_resize (DfsRunner *runner, DfsJob *job, DfsTerminalSize size,
                     GCancellable *cancellable, GError **error)
{
  dfs_job_set_size (job, size);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (runner->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autofree char *record = record_name (runner, job);
  g_autofree char *body = g_strdup_printf ("dfs_resize %s %u %u", record, size.rows, size.columns);
  g_autofree char *word = dfs_runner_call (runner, probe, prepare_sh, body, cancellable, error);
  return word != NULL;
}
