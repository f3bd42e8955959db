/* differently logs. */
#include "base/wait.h"
#include "cli/streams.h"
#include "cli/target.h"
#include "pool/started-jobs.h"

#define FIRST_POLL_DELAY DFS_MILLISECONDS (250)
#define MAX_POLL_DELAY DFS_SECONDS (2)

enum
{
  READ_BYTES = 4 << 20,
};

/* Copies @stream from @inout_offset to the end that @job shows, to our stream of the same name. */
static gboolean
print_stream (DfsSandbox *sandbox, const DfsStarted *job, DfsStream stream, guint64 *inout_offset,
              GError **error)
{
  while (*inout_offset < job->end[stream])
    {
      guint64 start = MAX (*inout_offset, job->first[stream]);
      g_autoptr (GBytes) bytes =
          dfs_sandbox_read_started (sandbox, job, stream, &start,
                                    CLAMP (job->end[stream] - start, 1, READ_BYTES), NULL, error);
      if (bytes == NULL)
        return FALSE;
      if (start > *inout_offset)
        dfs_say ("The sandbox has dropped %" G_GUINT64_FORMAT " older bytes of %s.",
                 start - *inout_offset, stream == DFS_STDOUT ? "stdout" : "stderr");
      gsize size = g_bytes_get_size (bytes);
      *inout_offset = start + size;
      if (size == 0)
        break;
      if (!dfs_stream_write (stream == DFS_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                             g_bytes_get_data (bytes, NULL), size, NULL, error))
        return FALSE;
    }
  return TRUE;
}

/* Returns: (transfer full): @job as it is now, unless another has taken its name */
static DfsStarted *
look_again (DfsSandbox *sandbox, const DfsStarted *job, GError **error)
{
  g_autoptr (DfsStarted) now = dfs_sandbox_catch_up (sandbox, NULL, error)
                                   ? dfs_sandbox_look_at_started (sandbox, job->name, NULL, error)
                                   : NULL;
  if (now == NULL || g_str_equal (now->id, job->id))
    return g_steal_pointer (&now);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, "Run the command again to follow the new one",
            "Job %s has been replaced", job->name);
  return NULL;
}

static gboolean
print_logs (DfsSandbox *sandbox, const char *name, gboolean follow, GError **error)
{
  guint64 offsets[DFS_N_STREAMS] = { 0 };
  gint64 delay = FIRST_POLL_DELAY;
  g_autoptr (DfsStarted) job = dfs_sandbox_find_started (sandbox, name, NULL, error);
  while (job != NULL)
    {
      guint64 printed = offsets[DFS_STDOUT] + offsets[DFS_STDERR];
      for (DfsStream stream = 0; stream < DFS_N_STREAMS; stream++)
        if (!print_stream (sandbox, job, stream, &offsets[stream], error))
          return FALSE;
      if (!follow || job->status != DFS_STARTED_RUNNING)
        {
          if (job->cut)
            dfs_say ("The sandbox's disk did not take all of this job's output.");
          return TRUE;
        }
      gboolean was_silent = printed == offsets[DFS_STDOUT] + offsets[DFS_STDERR];
      delay = was_silent ? MIN (2 * delay, MAX_POLL_DELAY) : FIRST_POLL_DELAY;
      dfs_sleep (delay, NULL, NULL);
      g_autoptr (DfsStarted) before = g_steal_pointer (&job);
      job = look_again (sandbox, before, error);
    }
  return FALSE;
}

static int
logs_main (const DfsCommand *self, char **args)
{
  gboolean follow = FALSE;
  const GOptionEntry entries[] = {
    { "follow", 'f', 0, G_OPTION_ARG_NONE, &follow, "Go on until the job has ended", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 2);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL
      || !dfs_target_parse (&target, self, words[0],
                            DFS_TARGET_SANDBOX | (words[1] == NULL ? DFS_TARGET_JOB : 0)))
    return DFS_EXIT_USAGE;
  const char *name = words[1] ?: target.job;
  if (name == NULL)
    return dfs_command_misused (self, "JOB is missing; 'differently jobs %s' lists them", words[0]);
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsSandbox) sandbox = dfs_target_open_sandbox (&target, NULL, &error);
  return sandbox != NULL && print_logs (sandbox, name, follow, &error) ? EXIT_SUCCESS
                                                                       : dfs_complain (error);
}

const DfsCommand dfs_command_logs = {
  .name = "logs",
  .synopsis = "POOL/NAME JOB [-f]",
  .summary = "Print a started job's stdout and stderr",
  .examples = "  differently logs gcp/job1 dev -f\n"
              "  differently logs gcp/job1 build 2>&1 | tail\n",
  .main = logs_main,
};
