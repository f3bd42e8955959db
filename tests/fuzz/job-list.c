/* The reply to a request for the execs and the started jobs in a sandbox. */
#include "fuzz.h"
#include "job/started.h"

/* An id goes into shell text unquoted. */
static void
check_id (const char *id)
{
  g_assert_true (g_regex_match_simple ("\\A[0-9a-f]{16}\\z", id, G_REGEX_RAW, 0));
}

static void
check_started (const DfsStarted *job)
{
  check_id (job->id);
  /* So does a name, which is also that of a folder under jobs/. */
  g_assert_true (job->name == NULL
                 || g_regex_match_simple ("\\A\\w[\\w.-]*\\z", job->name, G_REGEX_RAW, 0));
  g_assert_true (job->exit_code >= 0 && job->exit_code <= 255);
  for (int stream = 0; stream < DFS_N_STREAMS; stream++)
    g_assert_true (job->first[stream] <= job->end[stream] && job->end[stream] <= G_MAXINT64);
  g_assert_cmpint (job->started, >=, 0);
  fuzz_touch (job->command, strlen (job->command));
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  g_autofree char *text = g_strndup (size > 0 ? (const char *) data : "", size);
  g_autoptr (GPtrArray) started = dfs_started_parse (text);
  for (guint i = 0; i < started->len; i++)
    check_started (started->pdata[i]);
  return 0;
}
