/* differently jobs. */
#include "cli/table.h"
#include "cli/target.h"
#include "pool/started-jobs.h"

#include <stdio.h>

static json_object *
describe_job (const DfsStarted *job)
{
  json_object *object = json_object_new_object ();
  dfs_started_describe (job, object);
  dfs_json_set_string (object, "id", job->id);
  dfs_json_set_string (object, "command", job->command);
  dfs_json_set_time (object, "started", job->started);
  return object;
}

static int
jobs_main (const DfsCommand *self, char **args)
{
  gboolean as_json = FALSE;
  const GOptionEntry entries[] = {
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print a JSON array", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 1, 1);
  g_auto (DfsTarget) target = { 0 };
  if (words == NULL || !dfs_target_parse (&target, self, words[0], DFS_TARGET_SANDBOX))
    return DFS_EXIT_USAGE;
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsSandbox) sandbox = dfs_target_open_sandbox (&target, NULL, &error);
  g_autoptr (GPtrArray) jobs =
      sandbox != NULL ? dfs_sandbox_list_started (sandbox, NULL, &error) : NULL;
  if (jobs == NULL)
    return dfs_complain (error);

  g_autoptr (json_object) array = json_object_new_array ();
  for (guint i = 0; i < jobs->len; i++)
    json_object_array_add (array, describe_job (jobs->pdata[i]));
  if (as_json)
    puts (dfs_json_text (array));
  else
    dfs_table_print_objects (
        array, (const char *[]){ "name", "status", "exit_code", "started", "command", NULL });
  return EXIT_SUCCESS;
}

const DfsCommand dfs_command_jobs = {
  .name = "jobs",
  .synopsis = "POOL/NAME [--json]",
  .summary = "List a sandbox's started jobs, with their status and exit code",
  .examples = "  differently ctl gcp/job1 start dev 'npm run dev'\n"
              "  differently jobs gcp/job1\n",
  .main = jobs_main,
};
