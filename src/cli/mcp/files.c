#include "cli/mcp/files.h"

#include "base/wait.h"
#include "cli/mcp/files.sh.h"
#include "cli/mcp/write.sh.h"

#include <errno.h>

enum
{
  EXIT_MISSING = 3,
  EXIT_CHANGED = 4,
  TIMEOUT_SECONDS = 600,
  ID_DIGITS = 32,
  MAX_CAUSE_BYTES = 1000,
  MAX_NOISE_BYTES = 1 << 20,
};

static gboolean
check_result (DfsJob *job, const char *verb, const char *path, GError **error)
{
  DfsJobResult result = { .exit_code = EXIT_FAILURE };
  dfs_job_get_result (job, &result);
  if (result.exit_code == 0)
    return TRUE;

  if (result.exit_code == EXIT_MISSING)
    g_set_error (error, DFS_ERRNO, ENOENT, "File not found: %s", path);
  else if (result.exit_code == EXIT_CHANGED)
    g_set_error (error, DFS_ERRNO, EAGAIN, "Someone else keeps changing %s; try again", path);
  else
    {
      gsize size = dfs_output_get_size (dfs_job_get_output (job, DFS_STDERR));
      g_autoptr (GBytes) tail =
          dfs_output_read (dfs_job_get_output (job, DFS_STDERR), size - MIN (size, MAX_CAUSE_BYTES),
                           G_MAXSIZE, NULL);
      g_autofree char *cause =
          size > 0 ? g_strndup (g_bytes_get_data (tail, NULL), g_bytes_get_size (tail))
                   : g_strdup_printf ("exit code %d", result.exit_code);
      g_set_error (error, DFS_ERRNO, EIO, "Cannot %s %s: %s", verb, path, g_strstrip (cause));
    }
  return FALSE;
}

/* Runs `agent_VERB ARGUMENTS` on @path. Returns: (transfer full): the job, if it went well */
static DfsJob *
run_script (const DfsAgentFiles *self, const char *verb, const char *path, const char *arguments,
            GBytes *input, GCancellable *cancellable, GError **error)
{
  g_autofree char *quoted = g_shell_quote (path);
  g_autofree char *command =
      g_strdup_printf ("%sagent_resolve %s %d\nagent_%s %s", input != NULL ? write_sh : files_sh,
                       quoted, self->confined ? 1 : 0, verb, arguments);
  const DfsJobSpec spec = { .command = command,
                            .input = input,
                            .timeout = TIMEOUT_SECONDS,
                            .kept_bytes = DFS_AGENT_MAX_FILE_BYTES + MAX_NOISE_BYTES,
                            .internal = TRUE };
  g_autoptr (DfsJob) job = dfs_job_new (&spec, error);
  if (job == NULL || !self->run (self->data, job, cancellable, error)
      || !check_result (job, verb, path, error))
    return NULL;
  return g_steal_pointer (&job);
}

GBytes *
dfs_agent_read (const DfsAgentFiles *self, const char *path, GCancellable *cancellable,
                GError **error)
{
  g_autofree char *mark = dfs_random_id (ID_DIGITS);
  g_autofree char *arguments = g_strdup_printf ("%d %s", DFS_AGENT_MAX_FILE_BYTES, mark);
  g_autoptr (DfsJob) job = run_script (self, "read", path, arguments, NULL, cancellable, error);
  if (job == NULL)
    return NULL;

  g_autoptr (GBytes) output =
      dfs_output_read (dfs_job_get_output (job, DFS_STDOUT), 0, G_MAXSIZE, NULL);
  gsize size;
  const char *data = g_bytes_get_data (output, &size);
  const char *first = size > 0 ? memmem (data, size, mark, ID_DIGITS) : NULL;
  gsize start = first != NULL ? (gsize) (first - data) + ID_DIGITS : size;
  const char *last = start < size ? memmem (data + start, size - start, mark, ID_DIGITS) : NULL;
  if (last == NULL || last - (data + start) > DFS_AGENT_MAX_FILE_BYTES)
    {
      dfs_fail (error, DFS_ERROR_PROTOCOL, "Use Execute with sed, head or tail",
                "%s did not arrive whole", path);
      return NULL;
    }
  return g_bytes_new_from_bytes (output, start, last - (data + start));
}

gboolean
dfs_agent_write (const DfsAgentFiles *self, const char *path, GBytes *content, GBytes *expected,
                 GCancellable *cancellable, GError **error)
{
  g_autofree char *id = dfs_random_id (ID_DIGITS);
  g_autofree char *sum =
      expected != NULL ? g_compute_checksum_for_bytes (G_CHECKSUM_SHA256, expected) : g_strdup ("");
  g_autofree char *arguments =
      g_strdup_printf ("%" G_GSIZE_FORMAT " %s %s", g_bytes_get_size (content), id, sum);
  g_autoptr (DfsJob) job = run_script (self, "write", path, arguments, content, cancellable, error);
  return job != NULL;
}
