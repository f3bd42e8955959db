/* A user's command on a terminal in the sandbox. */
#include "job/screen/screen.h"
#include "job/screen/viewer.h"
#include "job/tied.h"

#include "job/enter.sh.h"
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
  char link[NAME_MAX]; /* of a named shell, or empty */
  char rows[16];
  char columns[16];
} Terminal;

static void
fill_arguments (Terminal *self)
{
  DfsJob *job = self->job;
  g_autofree char *link = job->spec.name != NULL
                              ? dfs_runner_tag_name (self->runner, DFS_LINK_PREFIX, job->spec.name)
                              : NULL;
  DfsTerminalSize size = dfs_job_get_size (job);
  g_strlcpy (self->link, link ?: "", sizeof self->link);
  g_snprintf (self->rows, sizeof self->rows, "%u", size.rows);
  g_snprintf (self->columns, sizeof self->columns, "%u", size.columns);
}

/* Uploads the terminal's script as a file, since it holds the user's variables and a stream's
 * script shows in ps.
 * Returns: (transfer full): the program that can hold a pty, "none", or "running" if the named
 * shell already runs */
static char *
prepare (const Terminal *self, GError **error)
{
  static const char *const answers[] = { "python3", "script", "none", "running", NULL };
  DfsJob *job = self->job;
  g_autofree char *setup = dfs_runner_write_setup (self->runner, job);
  g_autofree char *cwd = dfs_job_dup_cwd (job, self->probe);
  GString *text = g_string_new (inside_sh);
  dfs_append_call (text, "dfs_run_inside", job->spec.command, setup, cwd, self->probe->scratch,
                   self->rows, self->columns, NULL);
  g_autoptr (GBytes) file = g_string_free_to_bytes (text);

  g_autoptr (GString) call = g_string_new ("dfs_restore_locale\n");
  dfs_append_call (call, "dfs_prepare", job->id, cwd, self->link, NULL);
  g_autofree char *word =
      dfs_runner_call (self->runner, prepare_sh, file, call->str, self->cancellable, error);
  if (word == NULL || g_strv_contains (answers, word))
    return g_steal_pointer (&word);
  dfs_job_fail_refused (job, self->probe, word, error);
  return NULL;
}

/* @owner: the job that will run the script */
static char *
write_holder (const Terminal *self, DfsJob *owner, const char *holder)
{
  GString *script = dfs_tied_begin_script (owner, self->probe, terminal_sh);
  dfs_append_call (script, "dfs_hold", self->job->id, self->link, holder,
                   g_str_equal (holder, "python3") ? hold_py : "", NULL);
  return g_string_free (script, FALSE);
}

/* If two callers start a shell of one name at once, one gets EEXIST and enters the other's. */
static gboolean
start_shell (const Terminal *self, const char *holder, GError **error)
{
  DfsJob *job = self->job;
  g_autoptr (DfsJob) shell = dfs_job_new (
      &(DfsJobSpec){ .kind = DFS_JOB_SHELL, .name = job->spec.name, .command = job->spec.command },
      error);
  if (shell == NULL)
    return FALSE;
  shell->script = write_holder (self, shell, holder);
  g_autoptr (GError) failure = NULL;
  return dfs_job_run_spooled (self->runner, shell, NULL, NULL, self->cancellable, &failure)
         || dfs_error_is (failure, DFS_ERROR_EXISTS) || dfs_propagate (error, &failure);
}

static gboolean
enter_shell (Terminal *self, GError **error)
{
  fill_arguments (self); /* the window may have been resized since */
  g_autoptr (GString) script = dfs_tied_begin_script (self->job, self->probe, enter_sh);
  dfs_append_call (script, "dfs_enter_shell", self->link, self->rows, self->columns,
                   DFS_SCREEN_RESET, NULL);
  return dfs_viewer_run (self->runner, self->probe, self->job, self->link, script->str,
                         self->cancellable, error);
}

static gboolean
run_unnamed (const Terminal *self, const char *holder, GError **error)
{
  g_autofree char *script = write_holder (self, self->job, holder);
  if (!g_str_equal (holder, "none"))
    return dfs_tied_run (self->runner, self->job, script, self->cancellable, error);
  g_autoptr (GString) guard = dfs_tied_begin_script (self->job, self->probe, terminal_sh);
  dfs_append_call (guard, "dfs_guard", self->job->id, NULL);
  return dfs_tied_run_on_terminal (self->runner, self->job, script, guard->str, self->cancellable,
                                   error);
}

static gboolean
run_prepared (Terminal *self, const char *holder, GError **error)
{
  gboolean named = self->job->spec.name != NULL;
  if (g_str_equal (holder, "none")
      && (named || self->runner->provider->adapter->open_terminal == NULL))
    return dfs_fail (error, DFS_ERROR_UNSUPPORTED,
                     "Install python3 or util-linux's script there, or use a template with one",
                     "The sandbox has no program that can hold %s",
                     named ? "a named shell" : "a terminal");
  if (!named)
    return run_unnamed (self, holder, error);
  return (g_str_equal (holder, "running") || start_shell (self, holder, error))
         && enter_shell (self, error);
}

gboolean
dfs_terminal_run (DfsRunner *runner, DfsJob *job, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (runner->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  Terminal self = { runner, probe, job, .cancellable = cancellable };
  fill_arguments (&self);
  g_autofree char *holder = prepare (&self, error);
  if (holder != NULL && run_prepared (&self, holder, error))
    return TRUE;
  /* The script holds the user's variables, and removes itself only if it runs. */
  g_autofree char *path = g_strdup_printf ("%s/u.%s.sh", probe->scratch, job->id);
  dfs_remote_remove_later (runner->remote, path);
  return FALSE;
}

gboolean
dfs_terminal_resize (DfsRunner *runner, DfsJob *job, DfsTerminalSize size,
                     GCancellable *cancellable, GError **error)
{
  g_mutex_lock (&job->lock);
  job->size = size;
  g_mutex_unlock (&job->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (runner->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  Terminal self = { runner, probe, job, .cancellable = cancellable };
  fill_arguments (&self);
  g_autoptr (GString) call = g_string_new (NULL);
  dfs_append_call (call, "dfs_resize", job->id, self.link, self.rows, self.columns, NULL);
  g_autofree char *word = dfs_runner_call (runner, prepare_sh, NULL, call->str, cancellable, error);
  return word != NULL;
}
