#include "cli/live/trial.h"

#include "provider/lib/http/http.h"

#define JOB_SECONDS 120

DfsJob *
dfs_trial_run_job (DfsTrial *self, DfsSandbox *sandbox, DfsJobSpec spec, GError **error)
{
  spec.timeout = JOB_SECONDS;
  g_autoptr (DfsJob) job = dfs_job_new (&spec, error);
  if (job == NULL || !dfs_sandbox_run (sandbox, job, self->interrupted, error)
      || g_cancellable_set_error_if_cancelled (self->interrupted, error))
    return NULL;
  return g_steal_pointer (&job);
}

static char *
dup_output (DfsJob *job, DfsStream stream)
{
  g_autoptr (GBytes) bytes = dfs_output_read (dfs_job_get_output (job, stream), 0, G_MAXSIZE, NULL);
  gsize size = 0;
  const char *data = g_bytes_get_data (bytes, &size);
  return g_strndup (size != 0 ? data : "", size);
}

char *
dfs_trial_run (DfsTrial *self, DfsSandbox *sandbox, const char *command, GError **error)
{
  return dfs_trial_run_with (self, sandbox, command, NULL, error);
}

char *
dfs_trial_run_with (DfsTrial *self, DfsSandbox *sandbox, const char *command, GHashTable *env,
                    GError **error)
{
  g_autofree char *script = g_strdup_printf ("set -e; name=%s\n%s", self->name, command);
  g_autoptr (DfsJob) job =
      dfs_trial_run_job (self, sandbox, (DfsJobSpec){ .command = script, .env = env }, error);
  DfsJobResult result = { .exit_code = -1 };
  if (job == NULL)
    return NULL;
  if (dfs_job_get_result (job, &result) && result.exit_code == 0)
    return dup_output (job, DFS_STDOUT);

  g_autofree char *complaint = g_strchomp (dup_output (job, DFS_STDERR));
  g_autofree char *quoted = dfs_http_quote (complaint);
  dfs_fail (error, DFS_ERROR_PROTOCOL, NULL, "A command in the sandbox ended with code %d: %s",
            result.exit_code, quoted);
  return NULL;
}

gboolean
dfs_trial_expect_output (DfsTrial *self, DfsSandbox *sandbox, const char *command,
                         const char *wanted, const char *otherwise, GError **error)
{
  g_autofree char *output = dfs_trial_run (self, sandbox, command, error);
  return output != NULL && dfs_trial_expect (g_str_has_suffix (output, wanted), otherwise, error);
}

gboolean
dfs_trial_expect (gboolean right, const char *otherwise, GError **error)
{
  return right
         || dfs_fail (error, DFS_ERROR_PROTOCOL,
                      "Do not rely on this in this pool, and put this output in a bug report", "%s",
                      otherwise);
}

GBytes *
dfs_trial_make_noise (gsize size)
{
  g_autoptr (GRand) random = g_rand_new ();
  guint8 *data = g_malloc (size);
  for (gsize i = 0; i < size; i++)
    data[i] = (guint8) g_rand_int (random);
  return g_bytes_new_take (data, size);
}
