/* The sender, with a real queue and journal, against a transport that answers from a script. */
#include <sys/stat.h>

#include "cache/journal/segment.h"
#include "cache/writeback/sender.h"
#include "isolated-dirs.h"

/* One answer to a commit. */
typedef struct
{
  gboolean lost;
  DfsBatchResult result;
} Answer;

typedef struct
{
  DfsBatchTransport transport;
  GArray *answers;
  GString *calls; /* what the sender asked, such as "stage 1-3 grouped; commit s1#1; " */
  guint64 room;   /* in the scratch space */
  guint session;  /* rises when the probe is expired */
  const char *root;
  DfsAftermath aftermath;

  DfsTree *tree;
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsSetAside *set_aside;
  DfsSender *sender;
  DfsFetchCount fetches;
} Rig;

static DfsProbe *
scripted_probe (DfsBatchTransport *transport, GCancellable *cancellable G_GNUC_UNUSED,
                GError **error G_GNUC_UNUSED)
{
  Rig *self = (Rig *) transport;
  DfsProbe *probe = g_atomic_rc_box_new0 (DfsProbe);
  probe->root = g_strdup (self->root);
  probe->session = g_strdup_printf ("s%u", self->session);
  return probe;
}

static void
scripted_expire_probe (DfsBatchTransport *transport, DfsProbe *probe G_GNUC_UNUSED)
{
  ((Rig *) transport)->session++;
}

static DfsBatch *
scripted_stage (DfsBatchTransport *transport, DfsProbe *probe G_GNUC_UNUSED,
                const DfsBatchSpec *spec, GCancellable *cancellable G_GNUC_UNUSED, GError **error)
{
  Rig *self = (Rig *) transport;
  guint64 size = 0;
  g_string_append (self->calls, spec->count > 0 ? "stage" : "inquire");
  for (guint i = 0; i < spec->count; i++)
    {
      size += dfs_change_data_size (spec->changes[i]);
      g_string_append_printf (self->calls, " %s", spec->changes[i]->path + strlen ("./"));
    }
  g_string_append (self->calls, spec->grouped ? " grouped; " : "; ");
  if (size <= self->room)
    return g_malloc (1);
  dfs_fail_errno (error, ENOSPC, "Uploading");
  return NULL;
}

static gboolean
scripted_commit (DfsBatchTransport *transport, DfsBatch *batch G_GNUC_UNUSED, const DfsTurn *turn,
                 DfsBatchResult *out_result, GCancellable *cancellable G_GNUC_UNUSED,
                 GError **error)
{
  Rig *self = (Rig *) transport;
  g_string_append_printf (self->calls, "commit %s#%u%s; ", turn->session, (guint) turn->number,
                          turn->unrecorded ? " unrecorded" : "");
  g_assert_cmpuint (self->answers->len, >, 0);
  Answer answer = g_array_index (self->answers, Answer, 0);
  g_array_remove_index (self->answers, 0);
  *out_result = answer.result;
  return !answer.lost || dfs_fail (error, DFS_ERROR_UNAVAILABLE, NULL, "No answer");
}

static gboolean
scripted_judge (DfsBatchTransport *transport, const DfsTurn *turn G_GNUC_UNUSED,
                guint64 reached G_GNUC_UNUSED, const DfsChange *change, DfsAftermath *out_aftermath,
                GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  Rig *self = (Rig *) transport;
  g_string_append_printf (self->calls, "judge %s; ", change->path + strlen ("./"));
  *out_aftermath = self->aftermath;
  return TRUE;
}

static void
scripted_free_batch (DfsBatch *batch)
{
  g_free (batch);
}

static void
ignore_wake (gpointer data G_GNUC_UNUSED)
{
}

/* Takes over what the journal holds, as a new mount does. */
static void
mount_rig (Rig *self)
{
  const char *state_dir = g_get_user_state_dir ();
  self->queue = dfs_queue_new (self->tree, ignore_wake, NULL);
  self->queue->journal = dfs_journal_open (state_dir, &(DfsLeftover){ "pool", "box", "id" }, NULL);
  self->refusals = dfs_refusals_new (self->queue);
  self->set_aside = dfs_set_aside_new (self->queue, self->refusals, &self->transport, state_dir);
  self->sender = dfs_sender_new (&(DfsSenderParts){ self->queue, self->refusals, self->set_aside,
                                                    &self->transport, &self->fetches, 0 });
  g_autoptr (DfsReplay) replay = dfs_journal_read (self->queue->journal);
  dfs_refusals_load (self->refusals, replay->refusals);
  dfs_sender_resume (self->sender, replay);
}

/* Leaves the journal as a kill would. */
static void
kill_rig (Rig *self)
{
  dfs_journal_keep_files (self->queue->journal);
  while (self->queue->changes.length > 0)
    {
      g_autoptr (DfsPending) pending = self->queue->changes.head->data;
      dfs_queue_remove (self->queue, pending);
    }
  dfs_sender_free (self->sender);
  dfs_set_aside_free (self->set_aside);
  dfs_refusals_free (self->refusals);
  dfs_journal_free (self->queue->journal);
  dfs_queue_free (self->queue);
}

static void
set_up (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  self->transport = (DfsBatchTransport){ .probe = scripted_probe,
                                         .expire_probe = scripted_expire_probe,
                                         .stage = scripted_stage,
                                         .commit = scripted_commit,
                                         .judge = scripted_judge,
                                         .free_batch = scripted_free_batch };
  self->answers = g_array_new (FALSE, FALSE, sizeof (Answer));
  self->calls = g_string_new (NULL);
  self->room = G_MAXUINT64;
  self->session = 1;
  self->root = "/work";
  self->tree = dfs_tree_new (&(DfsTreeOptions){ .pool = "pool", .name = "box" });
  self->tree->probe = scripted_probe (&self->transport, NULL, NULL);
  g_mutex_lock (&self->tree->lock);
  mount_rig (self);
}

static void
tear_down (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  g_assert_cmpuint (self->answers->len, ==, 0);
  kill_rig (self);
  g_mutex_unlock (&self->tree->lock);
  dfs_tree_unref (self->tree);
  g_array_unref (self->answers);
  g_string_free (self->calls, TRUE);
}

/* @data: (nullable) */
static void
add (Rig *self, DfsChangeKind kind, const char *name, const char *data)
{
  DfsPending *pending = dfs_pending_new (kind, NULL, g_strconcat ("./", name, NULL));
  if (data != NULL)
    {
      DfsExtent extent;
      g_assert_true (
          dfs_journal_write_data (self->queue->journal, NULL, data, strlen (data), &extent, NULL));
      pending->change.extents = dfs_extents_new ();
      pending->change.size = extent.length;
      dfs_extents_add (pending->change.extents, &extent);
    }
  g_assert_true (dfs_queue_add (self->queue, &pending, NULL));
}

static void
answer (Rig *self, DfsBatchResult result)
{
  g_array_append_vals (self->answers, &(Answer){ .result = result }, 1);
}

/* An answer in which change @failed fails, and the batch goes past those up to @last_left. */
static void
answer_with_failure (Rig *self, guint64 reached, guint64 failed, guint64 last_left, int number)
{
  DfsBatchResult result = { .reached = reached };
  dfs_batch_result_add_step (&result, failed)->failure = number;
  for (guint64 seq = failed; seq <= last_left; seq++)
    dfs_batch_result_add_step (&result, seq)->left = TRUE;
  answer (self, result);
}

static void
lose_answer (Rig *self)
{
  g_array_append_vals (self->answers, &(Answer){ .lost = TRUE }, 1);
}

/* Returns the first failure, or %NULL once the queue is empty. */
static GError *
run (Rig *self)
{
  GError *error = NULL;
  while (self->queue->changes.length > 0 || dfs_sender_get_state (self->sender) != DFS_SENDER_IDLE)
    if (!dfs_sender_step (self->sender, &error))
      break;
  return error;
}

static void
assert_drains (Rig *self, const char *calls)
{
  g_autoptr (GError) error = run (self);
  g_assert_no_error (error);
  g_assert_cmpstr (self->calls->str, ==, calls);
}

static void
assert_stops (Rig *self, DfsError code, DfsSenderState state)
{
  g_autoptr (GError) error = run (self);
  g_assert_error (error, DFS_ERROR, (int) code);
  g_assert_cmpint (dfs_sender_get_state (self->sender), ==, state);
}

static void
assert_refused (Rig *self, const char *path, int number)
{
  const GError *refusal = dfs_refusals_find (self->refusals, path);
  g_assert_error (refusal, DFS_ERRNO, number);
}

static void
test_states (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  static const DfsSenderState states[] = { DFS_SENDER_STAGED, DFS_SENDER_DRAINING,
                                           DFS_SENDER_COMMITTING, DFS_SENDER_IDLE };
  add (self, DFS_CHANGE_MKDIR, "a", NULL);
  add (self, DFS_CHANGE_PUT, "b", "text");
  answer (self, (DfsBatchResult){ .reached = 2 });
  for (gsize i = 0; i < G_N_ELEMENTS (states); i++)
    {
      g_assert_true (dfs_sender_step (self->sender, NULL));
      g_assert_cmpint (dfs_sender_get_state (self->sender), ==, states[i]);
      g_assert_cmpint (dfs_sender_excludes_fetches (self->sender), ==, i == 1 || i == 2);
    }
  add (self, DFS_CHANGE_UNLINK, "b", NULL);
  answer (self, (DfsBatchResult){ .reached = 3 });
  assert_drains (self, "stage a b grouped; commit s1#1; stage b; commit s1#2; ");
}

static gpointer
end_fetch (gpointer data)
{
  Rig *self = data;
  DFS_LOCK (&self->tree->lock);
  g_string_append (self->calls, "fetch ends; ");
  self->fetches.running--;
  g_cond_broadcast (&self->tree->changed);
  return NULL;
}

static void
test_commit_waits_for_fetches (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  self->fetches.running = 1;
  add (self, DFS_CHANGE_MKDIR, "a", NULL);
  answer (self, (DfsBatchResult){ .reached = 1 });
  g_assert_true (dfs_sender_step (self->sender, NULL));
  GThread *fetch = g_thread_new ("fetch", end_fetch, self);
  assert_drains (self, "stage a; fetch ends; commit s1#1; ");
  g_thread_join (fetch);
}

static void
test_lost_answer (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_APPEND, "log", "line");
  lose_answer (self);
  assert_stops (self, DFS_ERROR_UNAVAILABLE, DFS_SENDER_COMMITTING);
  answer (self, (DfsBatchResult){ .reached = 1, .uncertain = TRUE });
  assert_drains (self, "stage log; commit s1#1; commit s1#1; ");
}

static void
test_crash_during_commit (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_APPEND, "log", "line");
  add (self, DFS_CHANGE_MKDIR, "a", NULL);
  lose_answer (self);
  assert_stops (self, DFS_ERROR_UNAVAILABLE, DFS_SENDER_COMMITTING);
  kill_rig (self);
  self->session = 2;
  mount_rig (self);
  g_assert_cmpint (dfs_sender_get_state (self->sender), ==, DFS_SENDER_INQUIRING);
  answer (self, (DfsBatchResult){ .reached = 1, .uncertain = TRUE });
  answer (self, (DfsBatchResult){ .reached = 2 });
  assert_drains (self,
                 "stage log a grouped; commit s1#1; inquire; commit s1#1; stage a; commit s2#1; ");
}

static void
test_failing_step (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_MKDIR, "a", NULL);
  add (self, DFS_CHANGE_PUT, "a/f", "text");
  add (self, DFS_CHANGE_PUT, "b", "text");
  answer (self, (DfsBatchResult){ 0 });
  answer_with_failure (self, 3, 1, 2, EACCES);
  assert_drains (self, "stage a a/f b grouped; commit s1#1; stage a a/f b; commit s1#2; ");
  kill_rig (self);
  mount_rig (self);
  assert_refused (self, "./a", EACCES);
  assert_refused (self, "./a/f", EACCES);
  g_assert_cmpuint (dfs_refusals_count (self->refusals), ==, 2);
}

static void
test_refusal_follows_a_renamed_folder (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_PUT, "tmp/data", "text");
  answer_with_failure (self, 0, 1, 0, ENOSPC);
  assert_drains (self, "stage tmp/data; commit s1#1; ");

  DfsPending *rename = dfs_pending_new (DFS_CHANGE_RENAME, NULL, g_strdup ("./final"));
  rename->change.source = g_strdup ("./tmp");
  rename->change.flags = DFS_CHANGE_ON_DIR;
  g_assert_true (dfs_queue_add (self->queue, &rename, NULL));
  answer (self, (DfsBatchResult){ .reached = 2 });
  assert_drains (self, "stage tmp/data; commit s1#1; stage final; commit s1#2; ");
  assert_refused (self, "./final/data", ENOSPC);
  g_assert_cmpuint (dfs_refusals_count (self->refusals), ==, 1);
}

static void
test_one_answer_refuses_all_that_cannot_fit (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  self->room = 0;
  add (self, DFS_CHANGE_PUT, "a", "text");
  add (self, DFS_CHANGE_PUT, "b", "text");
  add (self, DFS_CHANGE_PUT, "c", "more text");
  assert_drains (self, "stage a b c grouped; stage a; ");
  g_assert_cmpuint (dfs_refusals_count (self->refusals), ==, 3);
}

static void
test_interrupted_batch (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_PUT, "a", "text");
  add (self, DFS_CHANGE_APPEND, "log", "line");
  answer (self, (DfsBatchResult){ .outcome = DFS_BATCH_INTERRUPTED });
  answer (self, (DfsBatchResult){ .outcome = DFS_BATCH_INTERRUPTED, .reached = 1 });
  assert_drains (self, "stage a log grouped; commit s1#1; stage a log; commit s1#2; judge log; ");
  assert_refused (self, "./log", EIO);
  g_assert_cmpuint (dfs_refusals_count (self->refusals), ==, 1);
}

static void
test_doubt_ends_with_the_killed_step (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  self->aftermath = DFS_AFTERMATH_LANDED;
  add (self, DFS_CHANGE_APPEND, "a", "line");
  add (self, DFS_CHANGE_APPEND, "b", "line");
  answer (self, (DfsBatchResult){ .outcome = DFS_BATCH_INTERRUPTED });
  answer (self, (DfsBatchResult){ .reached = 2 });
  assert_drains (self, "stage a b grouped; commit s1#1; judge a; stage b; commit s1#2; ");
  g_assert_cmpuint (dfs_refusals_count (self->refusals), ==, 0);
}

static void
test_records_lost_too (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_APPEND, "log", "line");
  add (self, DFS_CHANGE_PUT, "a", "text");
  answer (self, (DfsBatchResult){ .outcome = DFS_BATCH_UNRECORDED, .uncertain = TRUE });
  answer (self, (DfsBatchResult){ .reached = 2 });
  assert_drains (self, "stage log a grouped; commit s1#1; stage a; commit s2#1; ");
  assert_refused (self, "./log", EIO);
}

static void
test_no_room_for_a_session (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_UNLINK, "big", NULL);
  answer (self, (DfsBatchResult){ .outcome = DFS_BATCH_UNRECORDED });
  answer (self, (DfsBatchResult){ .outcome = DFS_BATCH_UNRECORDED });
  answer (self, (DfsBatchResult){ .reached = 1 });
  assert_drains (self, "stage big; commit s1#1; stage big; commit s2#1; "
                       "stage big; commit s3#1 unrecorded; ");
}

static void
test_no_room_for_data (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  self->room = 4;
  add (self, DFS_CHANGE_PUT, "big", "too long");
  add (self, DFS_CHANGE_PUT, "small", "fits");
  answer (self, (DfsBatchResult){ .reached = 2 });
  assert_drains (self, "stage big small grouped; stage big; stage small; commit s1#1; ");
  assert_refused (self, "./big", ENOSPC);
}

static void
test_no_progress (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_PUT, "a", "text");
  for (int i = 0; i < 6; i++)
    answer (self, (DfsBatchResult){ 0 });
  assert_stops (self, DFS_ERROR_PROTOCOL, DFS_SENDER_IDLE);
  g_assert_cmpuint (self->queue->changes.length, ==, 1);
}

static void
test_root_moved (Rig *self, gconstpointer data G_GNUC_UNUSED)
{
  add (self, DFS_CHANGE_UNLINK, "a", NULL);
  kill_rig (self);
  self->root = "/elsewhere";
  mount_rig (self);
  assert_drains (self, "");
  assert_refused (self, "./a", EIO);
}

int
main (int argc, char **argv)
{
  static const struct
  {
    const char *path;
    void (*run) (Rig *, gconstpointer);
  } tests[] = {
    { "/sender/states", test_states },
    { "/sender/commit-waits-for-fetches", test_commit_waits_for_fetches },
    { "/sender/lost-answer", test_lost_answer },
    { "/sender/crash-during-commit", test_crash_during_commit },
    { "/sender/failing-step", test_failing_step },
    { "/sender/refusal-follows-a-renamed-folder", test_refusal_follows_a_renamed_folder },
    { "/sender/one-answer-refuses-all-that-cannot-fit",
      test_one_answer_refuses_all_that_cannot_fit },
    { "/sender/interrupted-batch", test_interrupted_batch },
    { "/sender/doubt-ends-with-the-killed-step", test_doubt_ends_with_the_killed_step },
    { "/sender/records-lost-too", test_records_lost_too },
    { "/sender/no-room-for-a-session", test_no_room_for_a_session },
    { "/sender/no-room-for-data", test_no_room_for_data },
    { "/sender/no-progress", test_no_progress },
    { "/sender/root-moved", test_root_moved },
  };
  g_test_init (&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (tests); i++)
    g_test_add (tests[i].path, Rig, NULL, set_up, tests[i].run, tear_down);
  return g_test_run ();
}
