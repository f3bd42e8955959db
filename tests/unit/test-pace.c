/* How long a job's requests wait. */
#include "base/wait.h"
#include "job/pace.h"

typedef struct
{
  const char *name;
  DfsJobKind kind;
  DfsPaceFacts facts;
  guint pause_ms, linger, max_wait;
} Case;

static const Case cases[] = {
  { "start/waits-for-a-short-job", DFS_JOB_EXEC, { .starting = 1, .whole_input = 1 }, 0, 300, 500 },
  { "start/lets-input-follow", DFS_JOB_EXEC, { .starting = 1 }, 0, 0, 0 },
  { "start/streamed",
    DFS_JOB_EXEC,
    { .starting = 1, .whole_input = 1, .has_reader = 1 },
    0,
    20,
    500 },
  { "start/transfer",
    DFS_JOB_EXEC,
    { .starting = 1, .whole_input = 1, .has_reader = 1, .is_internal = 1 },
    0,
    300,
    500 },
  { "start/on-a-stream",
    DFS_JOB_EXEC,
    { .starting = 1, .whole_input = 1, .has_reader = 1, .on_stream = 1 },
    0,
    0,
    500 },
  { "start/detached", DFS_JOB_STARTED, { .starting = 1, .whole_input = 1 }, 0, 0, 0 },
  { "start/tied", DFS_JOB_TERMINAL, { .starting = 1, .has_reader = 1 }, 0, 0, 50 },
  { "poll/quiet", DFS_JOB_EXEC, { .was_empty = 1 }, 0, 0, 1000 },
  { "poll/chatty", DFS_JOB_EXEC, { .quick_polls = 10 }, 0, 20, 1000 },
  { "poll/always-chatty", DFS_JOB_EXEC, { .quick_polls = 9999 }, 0, 100, 1000 },
  { "poll/chatty-on-a-stream", DFS_JOB_EXEC, { .quick_polls = 9999, .on_stream = 1 }, 0, 10, 1000 },
  { "poll/never-spins", DFS_JOB_EXEC, { .was_empty = 1, .quick_polls = 1 }, 200, 2, 1000 },
  { "poll/backlog", DFS_JOB_EXEC, { .has_backlog = 1, .was_empty = 1, .quick_polls = 9 }, 0, 0, 0 },
  { "poll/short-quota", DFS_JOB_EXEC, { .quota_is_short = 1 }, 0, 300, 1000 },
  { "poll/keys-never-wait",
    DFS_JOB_TERMINAL,
    { .has_reader = 1, .quota_is_short = 1, .was_empty = 1, .quick_polls = 9 },
    0,
    0,
    2000 },
  { "poll/short-retry-timeout", DFS_JOB_EXEC, { .retry_timeout = DFS_SECONDS (1) }, 0, 0, 500 },
  { "poll/long-retry-timeout", DFS_JOB_EXEC, { .retry_timeout = DFS_SECONDS (999) }, 0, 0, 2000 },
  { "poll/providers-limit",
    DFS_JOB_EXEC,
    { .quota_is_short = 1, .command_seconds = 4 },
    0,
    200,
    200 },
};

static void
test_case (gconstpointer data)
{
  const Case *given = data;
  DfsPaceFacts facts = given->facts;
  facts.traits = dfs_job_kind_get_traits (given->kind);
  facts.retry_timeout = facts.retry_timeout ?: DFS_SECONDS (30);
  facts.command_seconds = facts.command_seconds ?: 600;
  DfsPace pace = dfs_pace_choose (&facts);
  g_assert_cmpint (pace.pause, ==, DFS_MILLISECONDS (given->pause_ms));
  g_assert_cmpuint (pace.linger, ==, given->linger);
  g_assert_cmpuint (pace.max_wait, ==, given->max_wait);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      g_autofree char *path = g_strconcat ("/pace/", cases[i].name, NULL);
      g_test_add_data_func (path, &cases[i], test_case);
    }
  return g_test_run ();
}
