#include "gate/lifecycle.h"

/* A provider that gives these answers in turn. */
typedef struct
{
  const DfsState *answers;
  guint asked;
} Script;

static DfsSandboxInfo *
ask_script (const char *id, gpointer data, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  Script *script = data;
  g_assert_cmpstr (id, ==, "id1");
  DfsSandboxInfo info = { .id = (char *) id, .state = script->answers[script->asked++] };
  if (info.state != DFS_STATE_GONE)
    return dfs_sandbox_info_copy (&info);
  dfs_fail (error, DFS_ERROR_NOT_FOUND, NULL, "No such sandbox");
  return NULL;
}

static void
count_call (gpointer count)
{
  ++*(guint *) count;
}

static DfsLifecycle *
new_in (DfsState state, guint *ends)
{
  char name[] = "box";
  char id[] = "id1";
  DfsSandboxInfo info = { .name = name, .id = id, .state = state };
  return dfs_lifecycle_new ("pool", &info, ends != NULL ? count_call : NULL, ends);
}

static DfsLifecycle *
new_created (void)
{
  char name[] = "box";
  DfsLifecycle *self = dfs_lifecycle_new ("pool", &(DfsSandboxInfo){ .name = name }, NULL, NULL);
  dfs_lifecycle_begin_create (self);
  return self;
}

enum
{
  SUCCESS = -1,
  CANCELLED = -2,
};

static GError *
new_failure (int code)
{
  GError *error = NULL;
  if (code == CANCELLED)
    g_set_error_literal (&error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "cancelled");
  else if (code != SUCCESS)
    dfs_fail (&error, code, NULL, "the cause");
  return error;
}

static DfsState
end_with (DfsLifecycle *self, int code)
{
  g_autoptr (GError) failure = new_failure (code);
  return dfs_lifecycle_end (self, failure);
}

static void
learn (DfsLifecycle *self, int code)
{
  g_autoptr (GError) failure = new_failure (code);
  g_autofree char *id = dfs_lifecycle_dup_id (self);
  dfs_lifecycle_learn (self, id, failure);
}

/* Returns the state after the provider has said @state just now. */
static DfsState
hear (DfsLifecycle *self, DfsState state)
{
  g_autofree char *id = dfs_lifecycle_dup_id (self);
  dfs_lifecycle_observe (self, &(DfsSandboxInfo){ .id = id, .state = state },
                         dfs_monotonic_time ());
  return dfs_lifecycle_get_state (self);
}

static void
request (DfsLifecycle *self, DfsOperation operation)
{
  g_assert_true (dfs_lifecycle_begin (self, operation, DFS_NO_WAIT, NULL));
  dfs_lifecycle_note_requested (self);
}

/* @call sees `error`. With %DFS_NO_WAIT, %DFS_ERROR_WOULD_BLOCK shows that it would wait. */
#define ASSERT_FAILS(call, code)                                                                   \
  G_STMT_START                                                                                     \
  {                                                                                                \
    g_autoptr (GError) error = NULL;                                                               \
    g_assert_false (call);                                                                         \
    g_assert_error (error, DFS_ERROR, code);                                                       \
  }                                                                                                \
  G_STMT_END

static gboolean
may_send (DfsLifecycle *self, GError **error)
{
  return dfs_lifecycle_wait_running (self, NULL, NULL, DFS_NO_WAIT, error);
}

static void
test_outcomes (void)
{
  static const struct
  {
    DfsOperation operation;
    DfsState before, during;
    gboolean accepted;
    int failure;
    DfsState after;
    gboolean pinned;
  } rows[] = {
#define PAUSE DFS_OPERATION_PAUSE, DFS_STATE_RUNNING, DFS_STATE_PAUSING
#define RESUME DFS_OPERATION_RESUME, DFS_STATE_PAUSED, DFS_STATE_RESUMING
#define COPY(state) DFS_OPERATION_COPY, state, state
    { PAUSE, FALSE, SUCCESS, DFS_STATE_PAUSED, FALSE },
    { PAUSE, FALSE, DFS_ERROR_DENIED, DFS_STATE_RUNNING, FALSE },
    { PAUSE, FALSE, DFS_ERROR_UNAVAILABLE, DFS_STATE_PAUSING, FALSE },
    { PAUSE, FALSE, DFS_ERROR_SANDBOX_FAILED, DFS_STATE_PAUSING, FALSE },
    { PAUSE, FALSE, CANCELLED, DFS_STATE_PAUSING, FALSE },
    { PAUSE, FALSE, DFS_ERROR_NOT_FOUND, DFS_STATE_GONE, TRUE },
    { RESUME, TRUE, SUCCESS, DFS_STATE_RUNNING, FALSE },
    { RESUME, FALSE, DFS_ERROR_CAPACITY, DFS_STATE_PAUSED, FALSE },
    { RESUME, FALSE, DFS_ERROR_UNAVAILABLE, DFS_STATE_RESUMING, FALSE },
    { RESUME, TRUE, DFS_ERROR_UNAVAILABLE, DFS_STATE_ERROR, TRUE },
    { RESUME, TRUE, DFS_ERROR_DENIED, DFS_STATE_RESUMING, FALSE },
    { RESUME, TRUE, DFS_ERROR_NOT_FOUND, DFS_STATE_GONE, TRUE },
    { COPY (DFS_STATE_RUNNING), FALSE, SUCCESS, DFS_STATE_RUNNING, FALSE },
    { COPY (DFS_STATE_PAUSED), FALSE, SUCCESS, DFS_STATE_PAUSED, FALSE },
    /* What was not found may be the copy. */
    { COPY (DFS_STATE_RUNNING), FALSE, DFS_ERROR_NOT_FOUND, DFS_STATE_RUNNING, FALSE },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (rows); i++)
    {
      g_test_message ("row %zu", i);
      g_autoptr (DfsLifecycle) self = new_in (rows[i].before, NULL);
      request (self, rows[i].operation);
      if (rows[i].accepted)
        dfs_lifecycle_note_accepted (self, NULL);
      learn (self, DFS_ERROR_PAUSED);
      g_assert_cmpint (hear (self, DFS_STATE_ERROR), ==, rows[i].during);
      g_assert_cmpint (end_with (self, rows[i].failure), ==, rows[i].after);
      g_assert_cmpint (hear (self, DFS_STATE_PROVISIONING), ==,
                       rows[i].pinned ? rows[i].after : DFS_STATE_PROVISIONING);
    }
}

static void
test_create (void)
{
  g_autoptr (DfsLifecycle) self = new_created ();
  dfs_lifecycle_note_accepted (self, NULL);
  g_assert_true (dfs_lifecycle_wait_accepted (self, DFS_NO_WAIT, NULL));
  ASSERT_FAILS (dfs_lifecycle_wait_for_id (self, DFS_NO_WAIT, &error), DFS_ERROR_WOULD_BLOCK);
  dfs_lifecycle_note_accepted (self, "id1");
  g_assert_true (dfs_lifecycle_wait_for_id (self, DFS_NO_WAIT, NULL));
  ASSERT_FAILS (may_send (self, &error), DFS_ERROR_WOULD_BLOCK);

  dfs_lifecycle_note_answering (self);
  g_assert_true (may_send (self, NULL));
  g_assert_cmpint (hear (self, DFS_STATE_RUNNING), ==, DFS_STATE_PROVISIONING);
  ASSERT_FAILS (dfs_lifecycle_wait_created (self, DFS_NO_WAIT, &error), DFS_ERROR_WOULD_BLOCK);

  g_assert_cmpint (end_with (self, SUCCESS), ==, DFS_STATE_RUNNING);
  g_assert_true (dfs_lifecycle_wait_created (self, DFS_NO_WAIT, NULL));
  g_assert_false (dfs_lifecycle_get_standing (self).abandoned);
}

static void
test_refused_create (void)
{
  g_autoptr (DfsLifecycle) refused = new_created ();
  g_assert_cmpint (end_with (refused, DFS_ERROR_DENIED), ==, DFS_STATE_GONE);
  ASSERT_FAILS (dfs_lifecycle_wait_accepted (refused, NULL, &error), DFS_ERROR_DENIED);

  g_autoptr (DfsLifecycle) loser = new_created ();
  dfs_lifecycle_note_accepted (loser, NULL);
  g_assert_cmpint (end_with (loser, DFS_ERROR_EXISTS), ==, DFS_STATE_GONE);
  ASSERT_FAILS (dfs_lifecycle_wait_accepted (loser, NULL, &error), DFS_ERROR_EXISTS);
}

static void
test_failed_create (void)
{
  g_autoptr (DfsLifecycle) self = new_created ();
  dfs_lifecycle_note_accepted (self, "id1");
  end_with (self, DFS_ERROR_UNAVAILABLE);
  g_assert_cmpint (hear (self, DFS_STATE_RUNNING), ==, DFS_STATE_ERROR);
  g_autoptr (DfsSandboxInfo) info = dfs_lifecycle_dup_info (self);
  g_assert_cmpstr (info->reason, ==, "the cause");
  g_assert_true (dfs_lifecycle_wait_accepted (self, NULL, NULL));
  ASSERT_FAILS (dfs_lifecycle_begin (self, DFS_OPERATION_RESUME, NULL, &error),
                DFS_ERROR_SANDBOX_FAILED);
}

static void
test_abandoned_create (void)
{
  g_autoptr (DfsLifecycle) self = new_created ();
  g_autoptr (GCancellable) cancelled = g_cancellable_new ();
  g_cancellable_cancel (cancelled);
  g_assert_false (dfs_lifecycle_wait_accepted (self, cancelled, NULL));
  dfs_lifecycle_note_accepted (self, "id1");
  g_assert_true (dfs_lifecycle_get_standing (self).abandoned);
}

static void
test_only_our_own_failure_can_be_resumed (void)
{
  g_autoptr (DfsLifecycle) theirs = new_in (DFS_STATE_ERROR, NULL);
  ASSERT_FAILS (dfs_lifecycle_begin (theirs, DFS_OPERATION_RESUME, NULL, &error),
                DFS_ERROR_SANDBOX_FAILED);

  g_autoptr (DfsLifecycle) self = new_in (DFS_STATE_PAUSED, NULL);
  request (self, DFS_OPERATION_RESUME);
  dfs_lifecycle_note_accepted (self, NULL);
  end_with (self, DFS_ERROR_UNAVAILABLE);
  /* An operation that fails before its request changes nothing. */
  g_assert_true (dfs_lifecycle_begin (self, DFS_OPERATION_PAUSE, NULL, NULL));
  end_with (self, DFS_ERROR_SANDBOX_FAILED);
  g_assert_cmpint (hear (self, DFS_STATE_RUNNING), ==, DFS_STATE_ERROR);

  request (self, DFS_OPERATION_RESUME);
  g_assert_cmpint (end_with (self, DFS_ERROR_DENIED), ==, DFS_STATE_RESUMING);
}

static void
test_an_older_answer_undoes_nothing (void)
{
  g_autoptr (DfsLifecycle) self = new_in (DFS_STATE_RUNNING, NULL);
  gint64 asked = dfs_monotonic_time () - 1;
  learn (self, DFS_ERROR_PAUSED);
  dfs_lifecycle_observe (
      self, &(DfsSandboxInfo){ .id = (char *) "id1", .state = DFS_STATE_RUNNING }, asked);
  ASSERT_FAILS (dfs_lifecycle_check (self, &error), DFS_ERROR_PAUSED);
  g_assert_cmpint (hear (self, DFS_STATE_RUNNING), ==, DFS_STATE_RUNNING);
  g_assert_cmpuint (dfs_lifecycle_get_standing (self).transitions, ==, 2);
}

static void
test_gone_is_final_and_told_once (void)
{
  guint ends = 0;
  g_autoptr (DfsLifecycle) self = new_in (DFS_STATE_RUNNING, &ends);
  request (self, DFS_OPERATION_PAUSE);
  learn (self, DFS_ERROR_NOT_FOUND);
  learn (self, DFS_ERROR_NOT_FOUND);
  g_assert_cmpint (end_with (self, SUCCESS), ==, DFS_STATE_GONE);
  g_assert_cmpint (hear (self, DFS_STATE_RUNNING), ==, DFS_STATE_GONE);
  ASSERT_FAILS (may_send (self, &error), DFS_ERROR_NOT_FOUND);
  g_assert_cmpuint (ends, ==, 1);

  g_autoptr (DfsLifecycle) closed = new_in (DFS_STATE_RUNNING, &ends);
  dfs_lifecycle_close (closed);
  ASSERT_FAILS (may_send (closed, &error), DFS_ERROR_UNAVAILABLE);
  learn (closed, DFS_ERROR_NOT_FOUND);
  g_assert_cmpuint (ends, ==, 1);
}

static void
test_jobs_and_pauses_exclude_each_other (void)
{
  g_autoptr (DfsLifecycle) self = new_in (DFS_STATE_RUNNING, NULL);
  g_assert_true (dfs_lifecycle_begin_job (self, "a", NULL));
  ASSERT_FAILS (dfs_lifecycle_begin (self, DFS_OPERATION_PAUSE, NULL, &error),
                DFS_ERROR_INVALID_STATE);
  dfs_lifecycle_end_job (self, "a");

  /* Until its request, a pause lets pending changes through, but no job. */
  g_assert_true (dfs_lifecycle_begin (self, DFS_OPERATION_PAUSE, NULL, NULL));
  ASSERT_FAILS (dfs_lifecycle_begin_job (self, "b", &error), DFS_ERROR_PAUSED);
  g_assert_true (may_send (self, NULL));
  dfs_lifecycle_note_requested (self);
  ASSERT_FAILS (may_send (self, &error), DFS_ERROR_PAUSED);
  end_with (self, DFS_ERROR_DENIED);
  g_assert_true (dfs_lifecycle_begin_job (self, "b", NULL));
}

static void
test_operations_take_turns (void)
{
  g_autoptr (DfsLifecycle) self = new_in (DFS_STATE_RUNNING, NULL);
  request (self, DFS_OPERATION_PAUSE);
  ASSERT_FAILS (dfs_lifecycle_begin (self, DFS_OPERATION_COPY, DFS_NO_WAIT, &error),
                DFS_ERROR_INVALID_STATE);
  end_with (self, SUCCESS);
  request (self, DFS_OPERATION_RESUME);
  g_assert_cmpint (end_with (self, SUCCESS), ==, DFS_STATE_RUNNING);
}

static void
test_answers_about_another_id (void)
{
  g_autoptr (DfsLifecycle) self = new_in (DFS_STATE_RUNNING, NULL);
  DfsSandboxInfo restored = { .id = (char *) "id2", .state = DFS_STATE_RUNNING };
  g_assert_true (dfs_lifecycle_follow (self, "id1", &restored, dfs_monotonic_time ()));
  g_assert_false (dfs_lifecycle_follow (self, "id1", &restored, dfs_monotonic_time ()));

  DfsSandboxInfo old = { .id = (char *) "id1", .state = DFS_STATE_GONE };
  dfs_lifecycle_observe (self, &old, dfs_monotonic_time ());
  g_autoptr (GError) not_found = new_failure (DFS_ERROR_NOT_FOUND);
  dfs_lifecycle_learn (self, "id1", not_found);
  g_assert_cmpint (dfs_lifecycle_get_state (self), ==, DFS_STATE_RUNNING);
  dfs_lifecycle_learn (self, "id2", not_found);
  g_assert_cmpint (dfs_lifecycle_get_state (self), ==, DFS_STATE_GONE);
}

static void
test_a_transition_that_is_not_ours_is_asked_about (void)
{
  Script script = { (const DfsState[]){ DFS_STATE_RESUMING, DFS_STATE_RUNNING, DFS_STATE_PAUSING,
                                        DFS_STATE_GONE },
                    0 };
  g_autoptr (DfsLifecycle) resuming = new_in (DFS_STATE_RESUMING, NULL);
  g_assert_true (dfs_lifecycle_wait_running (resuming, ask_script, &script, NULL, NULL));
  g_assert_cmpuint (script.asked, ==, 2);

  g_autoptr (DfsLifecycle) pausing = new_in (DFS_STATE_PAUSING, NULL);
  ASSERT_FAILS (dfs_lifecycle_wait_running (pausing, ask_script, &script, NULL, &error),
                DFS_ERROR_PAUSED);

  guint ends = 0;
  g_autoptr (DfsLifecycle) starting = new_in (DFS_STATE_PROVISIONING, &ends);
  ASSERT_FAILS (dfs_lifecycle_wait_running (starting, ask_script, &script, NULL, &error),
                DFS_ERROR_NOT_FOUND);
  g_assert_cmpuint (ends, ==, 1);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/lifecycle/outcomes", test_outcomes);
  g_test_add_func ("/lifecycle/create", test_create);
  g_test_add_func ("/lifecycle/refused-create", test_refused_create);
  g_test_add_func ("/lifecycle/failed-create", test_failed_create);
  g_test_add_func ("/lifecycle/abandoned-create", test_abandoned_create);
  g_test_add_func ("/lifecycle/only-our-own-failure-can-be-resumed",
                   test_only_our_own_failure_can_be_resumed);
  g_test_add_func ("/lifecycle/an-older-answer-undoes-nothing",
                   test_an_older_answer_undoes_nothing);
  g_test_add_func ("/lifecycle/gone-is-final-and-told-once", test_gone_is_final_and_told_once);
  g_test_add_func ("/lifecycle/jobs-and-pauses-exclude-each-other",
                   test_jobs_and_pauses_exclude_each_other);
  g_test_add_func ("/lifecycle/operations-take-turns", test_operations_take_turns);
  g_test_add_func ("/lifecycle/a-transition-that-is-not-ours-is-asked-about",
                   test_a_transition_that_is_not_ours_is_asked_about);
  g_test_add_func ("/lifecycle/answers-about-another-id", test_answers_about_another_id);
  return g_test_run ();
}
