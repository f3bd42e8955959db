#include "job/launch.h"

#include "job/become.sh.h"
#include "job/log.sh.h"
#include "job/parts.sh.h"
#include "job/signal.sh.h"
#include "job/supervise.sh.h"
#include "job/tap.sh.h"

#define SWEEP_INTERVAL DFS_SECONDS (24 * 3600)

enum
{
  KIB = 1 << 10,
  MIB = 1 << 20,
  MAX_INLINE_BYTES = 32 * KIB, /* of a command or its variables */
  BLOCK_BYTES = 512,           /* the unit of ulimit -f */
};

/* The parameters of dfs_log_pump, which log.sh explains. */
typedef struct
{
  guint window;
  guint part_bytes;
  guint keep;
  guint most_reads;
} Pump;

/* A terminal's window is small, so that little buffered output follows a Ctrl-C. */
static const Pump pumps[] = {
  [DFS_JOB_EXEC] = { 16 * MIB, 4 * MIB, DFS_JOB_LOG_BYTES, 64 },
  [DFS_JOB_STARTED] = { 0, 16 * MIB, DFS_JOB_LOG_BYTES, 128 },
  [DFS_JOB_SHELL] = { 0, 256 * KIB, MIB, 128 },
  [DFS_JOB_TERMINAL] = { 64 * KIB, 256 * KIB, DFS_JOB_LOG_BYTES, 1 },
  [DFS_JOB_CONNECTION] = { 4 * MIB, MIB, DFS_JOB_LOG_BYTES, 16 },
};

static gboolean
append_file (const DfsLaunch *self, GString *body, const char *file, GBytes *data, gsize room,
             GError **error)
{
  if (!dfs_runner_append_upload (self->runner, self->probe, body, data, room, self->cancellable,
                                 error))
    return FALSE;
  g_string_append_printf (body, "dfs_unpack \"$1/%s\" || return\n", file);
  return TRUE;
}

/* Sets the variable dfs_@name to shell text that does what @code does. */
static gboolean
append_code (const DfsLaunch *self, GString *body, const char *name, const char *code, gsize room,
             GError **error)
{
  g_autofree char *quoted = strlen (code) <= MAX_INLINE_BYTES ? g_shell_quote (code) : NULL;
  if (quoted != NULL && strlen (quoted) <= MIN (room / 4, MAX_INLINE_BYTES))
    {
      g_string_append_printf (body, "dfs_%s=%s\n", name, quoted);
      return TRUE;
    }
  /* The spool's path may hold any character, so the text names it by a variable. */
  g_string_append_printf (body, "export dfs_spool=\"$1\"; dfs_%s='. \"$dfs_spool/%s\"'\n", name,
                          name);
  g_autoptr (GBytes) data = g_bytes_new_static (code, strlen (code));
  return append_file (self, body, name, data, body->len + room / 4, error);
}

static char *
write_supervisor (const DfsLaunch *self)
{
  const DfsJob *job = self->job;
  GString *text = g_string_new (NULL);
  g_string_printf (text, "dfs_reader_timeout=%u dfs_tied=%s dfs_pumper=dfs_pump\n",
                   self->reader_timeout, dfs_job_is_tied (self->job) ? "1" : "");
  if (job->kind != DFS_JOB_EXEC || job->output != NULL)
    {
      const Pump *pump = &pumps[job->kind];
      /* Waking the poll after each write costs a process, which is wasted if the poll lingers. */
      gboolean eager =
          dfs_job_is_tied (self->job) || (pump->window > 0 && self->reader_timeout == 0);
      g_string_append_printf (
          text,
          "%s%s%sdfs_pumper=dfs_log_pump dfs_window=%u dfs_part_bytes=%u dfs_keep=%u "
          "dfs_least=%u dfs_most=%u\n",
          parts_sh, log_sh, job->kind == DFS_JOB_SHELL ? tap_sh : "", pump->window,
          pump->part_bytes, pump->keep, eager ? 1 : pump->most_reads, pump->most_reads);
    }
  g_string_append_printf (text, "%s%s%s", signal_sh, become_sh, supervise_sh);
  return g_string_free (text, FALSE);
}

static void
append_settings (const DfsLaunch *self, GString *body)
{
  g_autofree char *supervisor = write_supervisor (self);
  g_autofree char *cwd = dfs_job_dup_cwd (self->job, self->probe);
  dfs_append_assignment (body, "dfs_supervisor", supervisor);
  dfs_append_assignment (body, "dfs_cwd", cwd);

  DfsJobInfo *info = dfs_job_dup_info (self->job);
  g_autofree char *command = g_base64_encode ((guchar *) info->command, strlen (info->command));
  dfs_job_info_free (info);
  char timeout[G_ASCII_DTOSTR_BUF_SIZE];
  /* One block more than is kept, so that the spool's size shows whether output was dropped. */
  g_string_append_printf (body,
                          "dfs_meta='%d %" G_GINT64_FORMAT " %s' dfs_timeout=%s dfs_blocks=%d\n",
                          DFS_JOB_META_VERSION, self->job->started, command,
                          g_ascii_formatd (timeout, sizeof timeout, "%.10g", self->timeout),
                          DFS_JOB_KEPT_BYTES / BLOCK_BYTES + 1);
  g_string_append (body, DFS_VARIABLES_FILE);
}

static gboolean
append_unpack (const DfsLaunch *self, GString *body, gsize room, GError **error)
{
  DfsJob *job = self->job;
  g_autofree char *setup = dfs_runner_write_setup (self->runner, job);
  gsize left = room - MIN (room, body->len);
  g_string_append (body, "dfs_job_unpack() {\n");
  if (!append_code (self, body, "setup", setup, left, error)
      || !append_code (self, body, "command", job->script ?: job->command, left, error))
    return FALSE;
  if (g_bytes_get_size (self->input) > 0
      && !append_file (self, body, "in.0", self->input, room, error))
    return FALSE;
  if (!self->whole_input)
    g_string_append (body, "true >>\"$1/in.0\" && mkfifo \"$1/more\"\n");
  if (job->kind == DFS_JOB_SHELL)
    g_string_append (body, "mkfifo \"$1/keys\" || return\n");
  if (job->kind == DFS_JOB_STARTED || job->kind == DFS_JOB_SHELL)
    {
      g_autofree char *link = dfs_runner_link_name (self->runner, job->name);
      g_string_append_printf (body, "dfs_job_take_name \"$dfs_scratch/%s\" \"$1\"\n", link);
    }
  g_string_append (body, "}\n");
  return TRUE;
}

/* Clean-up is added to this request. Removing finished spools is quick, but the search for
 * abandoned ones runs in the background.
 */
static void
append_cleanup (DfsRunner *runner, GString *body)
{
  DFS_LOCK (&runner->lock);
  if (dfs_monotonic_time () >= runner->next_sweep)
    {
      runner->next_sweep = dfs_monotonic_time () + SWEEP_INTERVAL;
      g_string_append (body, "(dfs_job_sweep >/dev/null &)\n");
    }
  g_string_append (body, runner->garbage->str);
  g_string_truncate (runner->garbage, 0);
}

gboolean
dfs_launch_append (const DfsLaunch *self, GString *body, gsize room, GError **error)
{
  append_settings (self, body);
  append_cleanup (self->runner, body);
  return append_unpack (self, body, room, error);
}
