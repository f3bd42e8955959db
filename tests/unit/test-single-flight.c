#include "base/error.h"
#include "base/single-flight.h"

enum
{
  WAITERS = 4,
};

typedef struct
{
  GMutex lock;
  GCond arrival;
  DfsSingleFlight flight;
  gint64 deadline;
  GCancellable *cancellable;
  GThread *threads[WAITERS];
  guint arrived;
  guint requests;
  gboolean answered;
} Fixture;

/* Returns its error, or NULL. */
static gpointer
get_answer (gpointer data)
{
  Fixture *f = data;
  GError *error = NULL;
  DFS_LOCK (&f->lock);
  f->arrived++;
  g_cond_signal (&f->arrival);
  if (dfs_single_flight_wait (&f->flight, f->deadline, f->cancellable, &error) && !f->flight.running
      && !f->answered)
    {
      f->requests++;
      dfs_single_flight_begin (&f->flight);
      dfs_single_flight_end (&f->flight, NULL);
      f->answered = TRUE;
    }
  return error;
}

/* Leaves a request running, with all the threads waiting for it. */
static void
set_up (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  g_mutex_init (&f->lock);
  g_cond_init (&f->arrival);
  dfs_single_flight_init (&f->flight, &f->lock);
  f->deadline = dfs_monotonic_time () + DFS_SECONDS (10);
  f->cancellable = g_cancellable_new ();
  g_mutex_lock (&f->lock);
  dfs_single_flight_begin (&f->flight);

  DFS_LOCK (&f->lock);
  for (guint i = 0; i < WAITERS; i++)
    f->threads[i] = g_thread_new ("waiter", get_answer, f);
  while (f->arrived < WAITERS)
    g_cond_wait (&f->arrival, &f->lock);
}

static void
tear_down (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  dfs_single_flight_clear (&f->flight);
  g_object_unref (f->cancellable);
  g_cond_clear (&f->arrival);
  g_mutex_clear (&f->lock);
}

/* @domain is 0 if they must succeed. */
static void
join_waiters (Fixture *f, GQuark domain, int code)
{
  for (guint i = 0; i < WAITERS; i++)
    {
      g_autoptr (GError) error = g_thread_join (f->threads[i]);
      g_assert_true (domain == 0 ? error == NULL : g_error_matches (error, domain, code));
    }
}

static void
test_answer_is_shared (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  dfs_single_flight_end (&f->flight, NULL);
  f->answered = TRUE;
  g_mutex_unlock (&f->lock);
  join_waiters (f, 0, 0);
  g_assert_cmpuint (f->requests, ==, 0);
}

static void
test_failure_is_shared_with_waiters_only (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  g_autoptr (GError) failure = NULL;
  dfs_fail (&failure, DFS_ERROR_UNAVAILABLE, NULL, "No answer");
  dfs_single_flight_end (&f->flight, failure);
  g_mutex_unlock (&f->lock);
  join_waiters (f, DFS_ERROR, DFS_ERROR_UNAVAILABLE);
  g_assert_cmpuint (f->requests, ==, 0);

  g_assert_null (get_answer (f));
  g_assert_cmpuint (f->requests, ==, 1);
}

static void
test_one_waiter_replaces_a_cancelled_caller (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  g_autoptr (GError) failure = g_error_new_literal (G_IO_ERROR, G_IO_ERROR_CANCELLED, "Cancelled");
  dfs_single_flight_end (&f->flight, failure);
  g_mutex_unlock (&f->lock);
  join_waiters (f, 0, 0);
  g_assert_cmpuint (f->requests, ==, 1);
}

static void
test_waiters_can_be_cancelled (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  g_cancellable_cancel (f->cancellable);
  join_waiters (f, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  g_assert_true (f->flight.running);
}

static void
test_wait_is_limited (Fixture *f, gconstpointer data G_GNUC_UNUSED)
{
  dfs_clock_advance (DFS_SECONDS (10));
  join_waiters (f, 0, 0);
  g_assert_true (f->flight.running);

  DFS_LOCK (&f->lock);
  g_autoptr (GError) error = NULL;
  g_assert_false (dfs_single_flight_wait (&f->flight, DFS_FOREVER, DFS_NO_WAIT, &error));
  g_assert_true (dfs_error_is (error, DFS_ERROR_WOULD_BLOCK));
}

static void
add (const char *path, void (*test) (Fixture *, gconstpointer))
{
  g_test_add (path, Fixture, NULL, set_up, test, tear_down);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  dfs_clock_freeze ();
  add ("/single-flight/answer-is-shared", test_answer_is_shared);
  add ("/single-flight/failure-is-shared", test_failure_is_shared_with_waiters_only);
  add ("/single-flight/cancelled-caller", test_one_waiter_replaces_a_cancelled_caller);
  add ("/single-flight/cancelled-waiters", test_waiters_can_be_cancelled);
  add ("/single-flight/wait-is-limited", test_wait_is_limited);
  return g_test_run ();
}
