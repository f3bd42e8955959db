/* The idle timer and the TTL timer, on the test bench. */
#include <fcntl.h>

#include "cache/watch.h"

#include "testbench/testbench.h"

enum
{
  MINUTE = 60,
  HOUR = 60 * MINUTE,
  IDLE_PAUSE = 4 * MINUTE,
  TTL = 7 * HOUR,
};

#define assert_state(bench, state)                                                                 \
  g_assert_cmpstr (dfs_state_name (backend_get_state ((bench)->backend, BOX)), ==,                 \
                   dfs_state_name (DFS_STATE_##state))
#define assert_runs(func, ...) g_assert_cmpint (RUN (func, __VA_ARGS__), ==, 0)

static void
pass_seconds (guint seconds)
{
  scheduler_run_for (DFS_SECONDS (seconds));
  scheduler_settle ();
}

static gboolean
errors_say (Testbench *bench, const char *text)
{
  g_autofree char *errors = testbench_dup_errors (bench);
  return strstr (errors, text) != NULL;
}

static void
assert_no_errors (Testbench *bench)
{
  g_autofree char *errors = testbench_dup_errors (bench);
  g_assert_cmpstr (errors, ==, "");
}

static DfsPool *
remount (Testbench *bench, DfsPool *mount)
{
  testbench_close_pool (bench, mount);
  return testbench_open_pool (bench, AS_MOUNT);
}

/* The idle timer. */

static Testbench *
new_idle_bench (gboolean real_guests, DfsPool **out_mount)
{
  Testbench *bench =
      testbench_new (&(TestbenchOptions){ .real_guests = real_guests, .idle_pause = IDLE_PAUSE });
  *out_mount = testbench_open_pool (bench, AS_MOUNT);
  assert_runs (call_create, .pool = *out_mount);
  return bench;
}

static void
assert_stays_running (Testbench *bench)
{
  pass_seconds (3 * IDLE_PAUSE);
  g_assert_cmpuint (backend_count (bench->backend, "pause"), ==, 0);
}

static void
assert_gets_paused (Testbench *bench)
{
  pass_seconds (2 * IDLE_PAUSE);
  assert_state (bench, PAUSED);
}

static void
test_each_use_restarts_the_timer (void)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (FALSE, &mount);
  DfsPool *command = testbench_open_pool (bench, AS_COMMAND);
  for (int round = 0; round < 4; round++)
    {
      assert_runs (round < 2 ? call_exec : call_read, .pool = round % 2 == 0 ? mount : command);
      pass_seconds (IDLE_PAUSE - 1);
    }
  g_assert_cmpuint (backend_count (bench->backend, "pause"), ==, 0);
  assert_runs (call_list, .pool = mount);
  pass_seconds (IDLE_PAUSE / 4);
  assert_state (bench, PAUSED);
  assert_no_errors (bench);
}

static void
test_other_processes_and_later_mounts_resume (void)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (FALSE, &mount);
  assert_gets_paused (bench);
  assert_runs (call_exec, .pool = testbench_open_pool (bench, AS_COMMAND));
  assert_state (bench, RUNNING);
  assert_runs (call_read, .pool = mount);
  assert_gets_paused (bench);
  assert_runs (call_exec, .pool = remount (bench, mount));
  g_assert_cmpuint (backend_count (bench->backend, "resume"), ==, 2);
}

static void
test_a_users_pause_stays (gconstpointer was_idle)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (FALSE, &mount);
  if (was_idle)
    assert_gets_paused (bench);
  assert_runs (call_pause, .pool = mount);
  for (int round = 0; round < 2; round++)
    {
      g_assert_cmpint (RUN (call_exec, .pool = mount), ==, EHOSTDOWN);
      g_assert_cmpint (RUN (call_read, .pool = mount), ==, EHOSTDOWN);
      assert_gets_paused (bench);
    }
}

static void
test_no_pause_under_a_listed_job (gconstpointer job)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (FALSE, &mount);
  backend_set_running_job (bench->backend, BOX, GPOINTER_TO_UINT (job));
  assert_stays_running (bench);
  backend_set_running_job (bench->backend, BOX, GUEST_NO_JOB);
  assert_gets_paused (bench);
}

/* The sandbox does not list these, so only the state directory can tell the mount of them. */
static void
test_no_pause_under_another_processes_job (gconstpointer kind)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (FALSE, &mount);
  Call call = { testbench_open_pool (bench, AS_COMMAND), .kind = GPOINTER_TO_UINT (kind) };
  backend_hold_at (bench->backend, "job reply");
  Task *task = task_start (call_exec, &call);
  assert_stays_running (bench);
  g_assert_nonnull (backend_get_held (bench->backend));
  backend_release (bench->backend);
  g_assert_cmpint (task_finish (task), ==, 0);
  assert_gets_paused (bench);
}

typedef struct
{
  DfsPool *pool;
  DfsCache *cache;
  DfsNode *root;
  DfsFile *file;
} Files;

static void
files_clear (Files *self)
{
  g_clear_pointer (&self->root, dfs_node_unref);
  g_clear_pointer (&self->cache, dfs_cache_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Files, files_clear)

/* Leaves an open file, with no pending change. */
static gboolean
create_file (gpointer data, GCancellable *cancellable, GError **error)
{
  Files *self = data;
  g_autoptr (DfsSandbox) sandbox = dfs_pool_lookup (self->pool, BOX, cancellable, error);
  self->cache = sandbox != NULL ? dfs_sandbox_ref_cache (sandbox, error) : NULL;
  if (self->cache == NULL)
    return FALSE;
  self->root = dfs_cache_ref_root (self->cache);
  struct stat status;
  self->file =
      dfs_node_create (self->root, "a", 0644, O_WRONLY | O_CREAT, &status, cancellable, error);
  return self->file != NULL && dfs_sandbox_sync (sandbox, cancellable, error);
}

static gboolean
write_and_close (gpointer data, GCancellable *cancellable, GError **error)
{
  Files *self = data;
  gboolean ok = dfs_file_write (self->file, 0, "late", 4, DFS_WRITE_AT_END, cancellable, error)
                && dfs_file_flush (self->file, cancellable, error);
  dfs_file_release (self->file);
  return ok;
}

static void
test_no_pause_under_an_open_file_or_a_pending_change (void)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (TRUE, &mount);
  g_auto (Files) files = { .pool = mount };
  g_assert_cmpint (task_run (create_file, &files), ==, 0);
  assert_stays_running (bench);

  backend_fail (bench->backend, "exec");
  g_assert_cmpint (task_run (write_and_close, &files), ==, 0);
  assert_stays_running (bench);
  g_assert_cmpuint (dfs_cache_get_status (files.cache).pending_changes, ==, 1);

  backend_fail (bench->backend, NULL);
  assert_gets_paused (bench);
  g_autofree char *path = g_build_filename (bench->directory, BOX, "work", "a", NULL);
  g_autofree char *text = NULL;
  g_file_get_contents (path, &text, NULL, NULL);
  g_assert_cmpstr (text, ==, "late");
}

static gboolean
close_and_sync (gpointer data, GCancellable *cancellable, GError **error)
{
  Files *self = data;
  dfs_cache_close (self->cache, DFS_CLOSE_KEEP);
  return dfs_cache_sync (self->cache, cancellable, error);
}

/* A command's barrier waits beside the unmount's own, and may be the second to wake. */
static void
test_a_barrier_that_an_unmount_overtakes_tells_whether_all_landed (void)
{
  for (gboolean lands = FALSE; lands <= TRUE; lands++)
    {
      DfsPool *mount;
      g_autoptr (Testbench) bench = new_idle_bench (TRUE, &mount);
      g_auto (Files) files = { .pool = mount };
      g_assert_cmpint (task_run (create_file, &files), ==, 0);
      backend_fail (bench->backend, lands ? NULL : "exec");
      g_assert_cmpint (task_run (write_and_close, &files), ==, 0);
      pass_seconds (2);
      g_assert_cmpint (task_run (close_and_sync, &files) == 0, ==, lands);
      backend_fail (bench->backend, NULL);
    }
}

static void
test_a_watcher_is_no_use (void)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (TRUE, &mount);
  g_auto (Files) files = { .pool = mount };
  g_assert_cmpint (task_run (create_file, &files), ==, 0);
  g_assert_cmpint (task_run (write_and_close, &files), ==, 0);
  pass_seconds (1);

  g_autoptr (GPtrArray) nodes = g_ptr_array_new ();
  g_ptr_array_add (nodes, files.root);
  dfs_cache_set_watches (files.cache, nodes, dfs_monotonic_time ());
  guint requests = backend_count (bench->backend, "exec");
  pass_seconds (IDLE_PAUSE / 2);
  g_assert_cmpuint (backend_count (bench->backend, "exec"), >, requests + 1);
  assert_gets_paused (bench);
  g_assert_cmpuint (backend_count (bench->backend, "resume"), ==, 0);
  assert_no_errors (bench);
  dfs_cache_set_watches (files.cache, NULL, 0);
}

static void
test_uses_that_race_with_the_pause_wait (void)
{
  DfsPool *mount;
  g_autoptr (Testbench) bench = new_idle_bench (FALSE, &mount);
  backend_hold_at (bench->backend, "pause request");
  pass_seconds (2 * IDLE_PAUSE);
  g_assert_nonnull (backend_get_held (bench->backend));

  Call calls[8];
  Task *tasks[G_N_ELEMENTS (calls)];
  for (gsize i = 0; i < G_N_ELEMENTS (calls); i++)
    {
      calls[i] = (Call){ mount, .word = "append x" };
      tasks[i] = task_start (call_exec, &calls[i]);
    }
  pass_seconds (1);
  g_assert_cmpuint (backend_count (bench->backend, "job"), ==, 0);
  backend_release (bench->backend);
  for (gsize i = 0; i < G_N_ELEMENTS (calls); i++)
    g_assert_cmpint (task_finish (tasks[i]), ==, 0);
  g_autofree char *disks = backend_describe_disks (bench->backend);
  g_assert_cmpstr (disks, ==, BOX "=new+x+x+x+x+x+x+x+x");
  g_assert_cmpuint (backend_count (bench->backend, "resume"), ==, 1);
  assert_no_errors (bench);
}

/* The TTL timer. */

/* No pool is open afterwards. */
static Testbench *
new_ttl_bench (void)
{
  Testbench *bench = testbench_new (&(TestbenchOptions){ 0 });
  DfsPool *pool = testbench_open_pool (bench, AS_COMMAND);
  assert_runs (call_create, .pool = pool);
  assert_runs (call_set_ttl, pool, .seconds = TTL);
  testbench_close_pool (bench, pool);
  return bench;
}

/* @seconds: from now */
static void
assert_is_deleted_in (Testbench *bench, guint seconds)
{
  pass_seconds (seconds - 3);
  assert_state (bench, RUNNING);
  pass_seconds (6);
  assert_state (bench, GONE);
  g_assert_true (errors_say (bench, "reached its TTL"));
}

static void
test_a_later_mount_warns_and_deletes (void)
{
  g_autoptr (Testbench) bench = new_ttl_bench ();
  testbench_open_pool (bench, AS_MOUNT);
  pass_seconds (TTL - HOUR - MINUTE);
  assert_no_errors (bench);
  pass_seconds (2 * MINUTE);
  g_assert_true (errors_say (bench, "expires at"));
  assert_is_deleted_in (bench, HOUR - MINUTE);
}

static void
test_another_process_moves_the_ttl (void)
{
  g_autoptr (Testbench) bench = new_ttl_bench ();
  testbench_open_pool (bench, AS_MOUNT);
  assert_runs (call_set_ttl, testbench_open_pool (bench, AS_COMMAND), .seconds = 2 * TTL);
  assert_is_deleted_in (bench, 2 * TTL);
}

static void
test_a_list_omits_the_sandbox (gconstpointer is_first_list)
{
  g_autoptr (Testbench) bench = new_ttl_bench ();
  if (is_first_list)
    backend_omit_from_next_list (bench->backend, BOX);
  DfsPool *mount = testbench_open_pool (bench, AS_MOUNT);
  if (!is_first_list)
    {
      backend_omit_from_next_list (bench->backend, BOX);
      assert_runs (call_list, .pool = mount);
    }
  assert_is_deleted_in (bench, TTL);
}

static void
test_the_mount_starts_in_an_outage (void)
{
  g_autoptr (Testbench) bench = new_ttl_bench ();
  guint lists = backend_count (bench->backend, "list");
  backend_fail (bench->backend, "list");
  testbench_open_pool (bench, AS_MOUNT);
  pass_seconds (HOUR);
  g_assert_cmpuint (backend_count (bench->backend, "list"), >, lists + 1);
  backend_fail (bench->backend, NULL);
  assert_is_deleted_in (bench, TTL - HOUR);
}

static void
test_a_failed_deletion_is_repeated (void)
{
  g_autoptr (Testbench) bench = new_ttl_bench ();
  testbench_open_pool (bench, AS_MOUNT);
  backend_fail (bench->backend, "destroy");
  pass_seconds (TTL + MINUTE);
  assert_state (bench, RUNNING);
  backend_fail (bench->backend, NULL);
  pass_seconds (2 * MINUTE);
  assert_state (bench, GONE);
}

static void
test_a_providers_own_expiry_is_left_to_it (void)
{
  g_autoptr (Testbench) bench = testbench_new (&(TestbenchOptions){ 0 });
  backend_add_sandbox (bench->backend, BOX, TTL);
  assert_runs (call_list, .pool = testbench_open_pool (bench, AS_MOUNT));
  pass_seconds (TTL / 2);
  assert_no_errors (bench);
  pass_seconds (TTL);
  g_assert_true (errors_say (bench, "expires at"));
  g_assert_cmpuint (backend_count (bench->backend, "destroy"), ==, 0);
}

#define ADD_WITH(path, func, value) g_test_add_data_func (path, GUINT_TO_POINTER (value), func)

int
main (int argc, char **argv)
{
  testbench_init (&argc, &argv);
  g_test_add_func ("/idle/use-restarts-timer", test_each_use_restarts_the_timer);
  g_test_add_func ("/idle/others-resume", test_other_processes_and_later_mounts_resume);
  ADD_WITH ("/idle/users-pause/of-running", test_a_users_pause_stays, FALSE);
  ADD_WITH ("/idle/users-pause/of-idle", test_a_users_pause_stays, TRUE);
  ADD_WITH ("/idle/listed/exec", test_no_pause_under_a_listed_job, GUEST_EXEC);
  ADD_WITH ("/idle/listed/started-job", test_no_pause_under_a_listed_job, GUEST_STARTED_JOB);
  ADD_WITH ("/idle/other-process/exec", test_no_pause_under_another_processes_job, DFS_JOB_EXEC);
  ADD_WITH ("/idle/other-process/terminal", test_no_pause_under_another_processes_job,
            DFS_JOB_TERMINAL);
  ADD_WITH ("/idle/other-process/connection", test_no_pause_under_another_processes_job,
            DFS_JOB_CONNECTION);
  g_test_add_func ("/idle/files", test_no_pause_under_an_open_file_or_a_pending_change);
  g_test_add_func ("/idle/watcher", test_a_watcher_is_no_use);
  g_test_add_func ("/idle/barrier-at-unmount",
                   test_a_barrier_that_an_unmount_overtakes_tells_whether_all_landed);
  g_test_add_func ("/idle/race", test_uses_that_race_with_the_pause_wait);
  g_test_add_func ("/ttl/later-mount", test_a_later_mount_warns_and_deletes);
  g_test_add_func ("/ttl/moved", test_another_process_moves_the_ttl);
  ADD_WITH ("/ttl/omitted/from-first-list", test_a_list_omits_the_sandbox, TRUE);
  ADD_WITH ("/ttl/omitted/from-later-list", test_a_list_omits_the_sandbox, FALSE);
  g_test_add_func ("/ttl/outage", test_the_mount_starts_in_an_outage);
  g_test_add_func ("/ttl/failed-deletion", test_a_failed_deletion_is_repeated);
  g_test_add_func ("/ttl/providers-own", test_a_providers_own_expiry_is_left_to_it);
  return g_test_run ();
}
