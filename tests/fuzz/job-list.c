/* The reply to a request for the jobs in a sandbox. */
#include "fuzz.h"
#include "shell/job/list.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autofree char *text = g_strndup (size > 0 ? (const char *) data : "", size);
  g_autoptr (GPtrArray) jobs = dfs_job_list_parse (text);
  for (guint i = 0; i < jobs->len; i++)
    {
      const DfsJobInfo *job = jobs->pdata[i];
      /* An id goes into shell text unquoted. */
      g_assert_true (g_regex_match_simple ("\\A[0-9a-f]{16}\\z", job->id, G_REGEX_RAW, 0));
      g_assert_cmpint (job->started, >=, 0);
      if (job->command != NULL)
        fuzz_touch (job->command, strlen (job->command));
    }
  return 0;
}
