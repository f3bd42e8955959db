/* The retry policy of commands, on a clock that the test advances. */
#include "base/wait.h"
#include "provider/lib/retry.h"

#define TIMEOUT DFS_SECONDS (60)
#define STALL (TIMEOUT / 3)

static DfsProvider provider = { .retry_timeout = TIMEOUT };
static atomic_bool backing_off;

static gpointer
run_clock (gpointer data G_GNUC_UNUSED)
{
  for (; backing_off; g_usleep (100))
    dfs_clock_advance (DFS_SECONDS (1));
  return NULL;
}

static void
attempt (DfsRetry *retry, gint64 long_poll, gint64 duration, gboolean answered)
{
  dfs_retry_begin_attempt (retry, long_poll);
  dfs_clock_advance (duration);
  dfs_retry_end_attempt (retry, answered);
}

/* Makes an attempt whose reply is damaged, or else lost. Returns whether another may follow. */
static gboolean
fail_attempt (DfsRetry *retry, gint64 duration, gboolean damaged, GError **error)
{
  attempt (retry, 0, duration, damaged);
  g_autoptr (GError) lost = NULL;
  dfs_fail (&lost, DFS_ERROR_OUTCOME_UNKNOWN, NULL, "Lost");
  backing_off = TRUE;
  GThread *clock = g_thread_new ("clock", run_clock, NULL);
  gboolean again = damaged ? dfs_retry_after_bad_reply (retry, "Cut", NULL, error)
                           : dfs_retry_again (retry, lost, NULL, error);
  backing_off = FALSE;
  g_thread_join (clock);
  return again;
}

static void
test_failures_share_the_deadline (void)
{
  g_autoptr (GError) error = NULL;
  DfsRetry retry = dfs_retry_begin_command (&provider);
  g_assert_true (fail_attempt (&retry, STALL, FALSE, NULL));
  g_assert_true (fail_attempt (&retry, STALL, TRUE, NULL));
  g_assert_false (fail_attempt (&retry, STALL, FALSE, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_UNAVAILABLE);
}

static void
test_delays_count (void)
{
  DfsRetry retry = dfs_retry_begin_command (&provider);
  guint retries = 0;
  while (retries < 100 && fail_attempt (&retry, 0, FALSE, NULL))
    retries++;
  /* Five growing delays, and then 1.5 to 2.5 s each. */
  g_assert_cmpuint (retries, >=, 27);
  g_assert_cmpuint (retries, <=, 44);
  g_assert_cmpint (dfs_retry_get_time_left (&retry), ==, 0);
}

static guint
count_bad_replies (gint64 duration)
{
  g_autoptr (GError) error = NULL;
  DfsRetry retry = dfs_retry_begin_command (&provider);
  guint count = 1;
  while (count < 100 && fail_attempt (&retry, duration, TRUE, &error))
    count++;
  g_assert_error (error, DFS_ERROR, DFS_ERROR_PROTOCOL);
  return count;
}

static void
test_bad_replies_are_limited (void)
{
  g_assert_cmpuint (count_bad_replies (0), ==, 5);
  g_assert_cmpuint (count_bad_replies (STALL), ==, 3);
}

static void
test_the_first_bad_reply_is_retried (void)
{
  DfsRetry retry = dfs_retry_begin_command (&provider);
  attempt (&retry, 0, TIMEOUT, FALSE);
  g_assert_true (fail_attempt (&retry, 0, TRUE, NULL));
  g_assert_false (fail_attempt (&retry, 0, TRUE, NULL));
}

static void
test_waits_and_slow_answers (void)
{
  DfsRetry retry = dfs_retry_begin_command (&provider);
  dfs_clock_advance (10 * TIMEOUT);
  g_assert_cmpint (dfs_retry_get_time_left (&retry), ==, TIMEOUT);
  attempt (&retry, 0, 10 * TIMEOUT, TRUE);
  g_assert_cmpint (dfs_retry_get_time_left (&retry), ==, TIMEOUT - STALL);
}

static void
test_a_long_poll_is_free_once (void)
{
  DfsRetry retry = dfs_retry_begin_command (&provider);
  attempt (&retry, DFS_SECONDS (20), DFS_SECONDS (15), FALSE);
  g_assert_cmpint (dfs_retry_get_time_left (&retry), ==, TIMEOUT);
  attempt (&retry, DFS_SECONDS (20), DFS_SECONDS (15), FALSE);
  g_assert_cmpint (dfs_retry_get_time_left (&retry), ==, TIMEOUT - DFS_SECONDS (10));
}

static void
test_only_new_progress_restarts (void)
{
  DfsRetry retry = dfs_retry_begin_command (&provider);
  for (guint page = 1; page <= 10; page++)
    {
      g_assert_true (fail_attempt (&retry, 2 * STALL, FALSE, NULL));
      dfs_retry_note_progress (&retry, page);
    }
  g_assert_true (fail_attempt (&retry, 2 * STALL, FALSE, NULL));
  dfs_retry_note_progress (&retry, 10);
  g_assert_false (fail_attempt (&retry, 2 * STALL, FALSE, NULL));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  dfs_clock_freeze ();
  g_test_add_func ("/retry/failures-share-the-deadline", test_failures_share_the_deadline);
  g_test_add_func ("/retry/delays-count", test_delays_count);
  g_test_add_func ("/retry/bad-replies-are-limited", test_bad_replies_are_limited);
  g_test_add_func ("/retry/first-bad-reply-is-retried", test_the_first_bad_reply_is_retried);
  g_test_add_func ("/retry/waits-and-slow-answers", test_waits_and_slow_answers);
  g_test_add_func ("/retry/long-poll-is-free-once", test_a_long_poll_is_free_once);
  g_test_add_func ("/retry/only-new-progress-restarts", test_only_new_progress_restarts);
  return g_test_run ();
}
