#include "job/launch.h"

#include "job/pace.h"

#define SWEEP_INTERVAL DFS_SECONDS (24 * 3600)

enum
{
  MAX_INLINE_BYTES = 32 << 10, /* of a command or its variables */
  READER_MARGIN_SECONDS = 10,
  DEFINE_MARGIN = 256,
};

/* Adds the upload of the spool's @file to @uploads, and keeps that within @room. */
static gboolean
append_file (const DfsLaunch *self, GString *uploads, const char *file, GBytes *data, gsize room,
             GError **error)
{
  if (!dfs_runner_append_upload (self->runner, self->probe, uploads, data, room, self->cancellable,
                                 error))
    return FALSE;
  g_string_append_printf (uploads, "dfs_unpack \"$1/%s\" || return\n", file);
  return TRUE;
}

/* Appends an argument to @body that does what @code does. Long code becomes the spool's @file. */
static gboolean
append_code (const DfsLaunch *self, GString *body, GString *uploads, const char *file,
             const char *code, gsize room, GError **error)
{
  g_autofree char *quoted = strlen (code) <= MAX_INLINE_BYTES ? g_shell_quote (code) : NULL;
  if (quoted != NULL && strlen (quoted) <= MIN (room, MAX_INLINE_BYTES))
    {
      g_string_append_printf (body, " %s", quoted);
      return TRUE;
    }
  /* The spool's path may hold any character, so the text names it by a variable. */
  g_string_append_printf (body, " '. \"$dfs_spool/%s\"'", file);
  g_autoptr (GBytes) data = g_bytes_new_static (code, strlen (code));
  return append_file (self, uploads, file, data, uploads->len + room, error);
}

static char *
write_supervisor (const DfsLaunch *self, const char *cwd)
{
  const DfsJobTraits *traits = self->job->traits;
  gboolean on_stream = dfs_runner_has_streams (self->runner);
  DfsPump pump = traits->pump;
  if (traits->is_exec && self->job->spec.output == NULL)
    pump = (DfsPump){ .keep = DFS_JOB_KEPT_BYTES };
  /* Waking the poll after each write costs a process, which is wasted if the poll lingers. */
  gboolean eager = traits->tied || (pump.window > 0 && on_stream);
  /* Long enough for a poll and all its retries. */
  gint64 reader_timeout = DFS_LONGEST_POLL_SECONDS + READER_MARGIN_SECONDS
                          + self->runner->provider->retry_timeout / G_USEC_PER_SEC;
  char timeout[G_ASCII_DTOSTR_BUF_SIZE];
  g_ascii_formatd (timeout, sizeof timeout, "%.10g", self->timeout);

  GString *text = g_string_new (traits->supervisor);
  g_string_append (text, "dfs_supervise");
  dfs_shell_append (text, cwd);
  dfs_shell_append (text, self->probe->scratch);
  g_string_append_printf (text, " %s %" G_GINT64_FORMAT " %u %u %u %u %u",
                          traits->tied ? "tied" : timeout, on_stream ? 0 : reader_timeout,
                          pump.window, pump.part_bytes, pump.keep, eager ? 1 : pump.most_reads,
                          pump.most_reads);
  return g_string_free (text, FALSE);
}

/* Returns: (transfer full): the arguments of dfs_job_define from CWD on */
static GString *
write_settings (const DfsLaunch *self, const char *cwd)
{
  DfsJob *job = self->job;
  g_autofree char *start = dfs_job_dup_command_start (job);
  g_autofree char *command = g_base64_encode ((guchar *) start, strlen (start));
  g_autofree char *link = job->traits->detached
                              ? dfs_runner_tag_name (self->runner, DFS_LINK_PREFIX, job->spec.name)
                              : NULL;
  GString *text = g_string_new (NULL);
  dfs_shell_append (text, cwd);
  g_string_append_printf (text, " '%d %" G_GINT64_FORMAT " %s' '%s %s' '%s' '%s' '%s'\n",
                          DFS_JOB_META_VERSION, job->started, command,
                          self->whole_input ? "" : "more", job->traits->fifo ?: "", link ?: "",
                          self->check_session ? "check" : "", self->parent);
  return text;
}

gboolean
dfs_launch_append (const DfsLaunch *self, GString *body, gsize room, GError **error)
{
  DfsJob *job = self->job;
  g_autofree char *cwd = dfs_job_dup_cwd (job, self->probe);
  g_autofree char *supervisor = write_supervisor (self, cwd);
  g_autofree char *setup = dfs_runner_write_setup (self->runner, job);
  g_autoptr (GString) settings = write_settings (self, cwd);
  g_autoptr (GString) uploads = g_string_new ("dfs_job_unpack() {\n:\n");

  if (dfs_monotonic_time () >= self->runner->next_sweep)
    {
      self->runner->next_sweep = dfs_monotonic_time () + SWEEP_INTERVAL;
      g_string_append (body, "dfs_job_sweep\n");
    }
  g_string_append (body, "dfs_job_define");
  dfs_shell_append (body, supervisor);
  gsize share = (room - MIN (room, body->len + settings->len + DEFINE_MARGIN)) / 4;
  if (!append_code (self, body, uploads, "setup", setup, share, error)
      || !append_code (self, body, uploads, "command", job->script ?: job->spec.command, share,
                       error))
    return FALSE;
  g_string_append (body, settings->str);
  if (g_bytes_get_size (self->input) > 0
      && !append_file (self, uploads, "in.0", self->input, room - MIN (room, body->len), error))
    return FALSE;
  g_string_append_printf (body, "%s}\n", uploads->str);
  return TRUE;
}
