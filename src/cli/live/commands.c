#include "cli/live/commands.h"

#include "pool/sandbox/own-network.h"

enum
{
  EXIT_CODE = 7,
  INPUT_BYTES = 300000, /* more than one command holds */
};

static gboolean
output_ends_with (DfsJob *job, DfsStream stream, const void *wanted, gsize size)
{
  gsize total = dfs_output_get_size (dfs_job_get_output (job, stream));
  g_autoptr (GBytes) end =
      dfs_output_read (dfs_job_get_output (job, stream), total - MIN (size, total), size, NULL);
  g_autoptr (GBytes) right = g_bytes_new_static (wanted, size);
  return g_bytes_equal (end, right);
}

gboolean
dfs_step_exec (DfsTrial *trial, GError **error)
{
  static const char output[] = "a 'b' $c\0\377\r\n";
  g_autoptr (GHashTable) env = g_hash_table_new (g_str_hash, g_str_equal);
  g_hash_table_insert (env, (char *) "GIVEN", (char *) "a 'b' $c");
  g_autofree char *command = g_strdup_printf (
      "printf '%%s\\000\\377\\r\\n' \"$GIVEN\"; printf other >&2; exit %d", EXIT_CODE);
  g_autoptr (DfsJob) job = dfs_trial_run_job (
      trial, trial->sandbox, (DfsJobSpec){ .command = command, .env = env }, error);
  DfsJobResult result;
  return job != NULL
         && dfs_trial_expect (dfs_job_get_result (job, &result) && result.exit_code == EXIT_CODE,
                              "The command's exit code came back wrong", error)
         && dfs_trial_expect (output_ends_with (job, DFS_STDOUT, output, sizeof output - 1)
                                  && output_ends_with (job, DFS_STDERR, "other", strlen ("other")),
                              "The command's output came back changed", error);
}

gboolean
dfs_step_stdin (DfsTrial *trial, GError **error)
{
  g_autoptr (GBytes) input = dfs_trial_make_noise (INPUT_BYTES);
  g_autoptr (DfsJob) job = dfs_trial_run_job (
      trial, trial->sandbox, (DfsJobSpec){ .command = "cat", .input = input }, error);
  return job != NULL
         && dfs_trial_expect (
             output_ends_with (job, DFS_STDOUT, g_bytes_get_data (input, NULL), INPUT_BYTES),
             "The command's input came back changed", error);
}

gboolean
dfs_step_network (DfsTrial *trial, GError **error)
{
  DfsProvider *provider = dfs_pool_get_provider (trial->pool);
  g_autoptr (DfsSandboxInfo) info = dfs_sandbox_peek_info (trial->sandbox);
  gboolean is_closed =
      provider->adapter->verify_no_network (provider, info->id, trial->interrupted, error);
  if (!g_cancellable_is_cancelled (trial->interrupted))
    dfs_own_network_note_verdict (provider, is_closed);
  return is_closed;
}
