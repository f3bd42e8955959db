/* The local adapter's restore, with and without bubblewrap, also when it is cut short. */
#include "base/clock.h"
#include "base/config/keys.h"
#include "base/wait.h"
#include "provider/provider.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "isolated-dirs.h"

#define SHOW_FILES "cat w ~/h; ls . ~ $TMPDIR | grep -c extra; stat -c %a ."
#define VARIABLES "~/.differently~env"
#define OLD_FILES "new\nnew\n3\n500\n"
#define RESTORED_FILES "saved\nsaved\n0\n555\n"

/* Every step of a restore that others can see is a rename. Once this many have succeeded, all
 * later ones fail, which leaves the disk as a crash would. Negative is no limit. */
static int renames_left = -1;

int
rename (const char *old, const char *new)
{
  if (renames_left == 0)
    {
      errno = EIO;
      return -1;
    }
  if (renames_left > 0)
    renames_left--;
  return renameat (AT_FDCWD, old, AT_FDCWD, new);
}

typedef struct
{
  DfsProvider *provider;
  const DfsAdapter *adapter;
  DfsSandboxInfo *box;
  DfsSnapshotInfo *snapshot;
} Fixture;

static char *
run (Fixture *self, const char *script)
{
  g_autoptr (GError) error = NULL;
  DfsExecRequest request = { .script = script, .timeout = 60, .in_workdir = TRUE };
  g_autoptr (GBytes) output =
      self->adapter->exec (self->provider, self->box->id, &request, NULL, &error);
  g_assert_no_error (error);
  return g_strndup (g_bytes_get_data (output, NULL) ?: "", g_bytes_get_size (output));
}

static void
assert_prints (Fixture *self, const char *script, const char *expected)
{
  g_autofree char *output = run (self, script);
  g_assert_cmpstr (output, ==, expected);
}

static void
start (Fixture *self, const char *isolation, const char *working_dir)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsPoolConfig) config = dfs_pool_config_new ("test", "local", "local");
  g_assert_true (dfs_pool_config_set (config, "isolation", isolation, NULL));
  if (working_dir != NULL)
    g_assert_true (dfs_pool_config_set (config, "workingDir", working_dir, NULL));
  DfsProviderOptions options = { g_get_user_state_dir (), DFS_SECONDS (5) };
  self->provider = dfs_provider_new (config, &options, &error);
  g_assert_no_error (error);
  self->adapter = self->provider->adapter;
  self->box =
      self->adapter->create (self->provider, &(DfsCreateRequest){ .name = "a.b-c" }, NULL, &error);
  g_assert_no_error (error);
  assert_prints (self, "echo saved | tee w >~/h; chmod 555 .", "");
  self->snapshot = self->adapter->snapshot (self->provider, self->box->id, "s", 0, NULL, &error);
  g_assert_no_error (error);
}

static void
set_up (Fixture *self, gconstpointer isolation)
{
  start (self, isolation, NULL);
}

static void
tear_down (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_assert_true (self->adapter->destroy (self->provider, self->box->id, NULL, NULL));
  g_assert_true (self->adapter->delete_snapshot (self->provider, self->snapshot->id, NULL, NULL));
  g_autofree char *staging =
      g_build_filename (g_get_user_state_dir (), "local/test/local", ".limbo", NULL);
  g_assert_no_errno (rmdir (staging));
  dfs_snapshot_info_free (self->snapshot);
  dfs_sandbox_info_free (self->box);
  dfs_provider_unref (self->provider);
}

/* Changes the files, and starts a job that holds a lock on $HOME. Returns: $HOME, open */
static int
change (Fixture *self)
{
  assert_prints (self,
                 "chmod 700 .; echo new | tee w ~/h extra ~/extra >$TMPDIR/extra; chmod 500 .; "
                 "exec 9<~; flock 9; setsid -f sleep 600 >/dev/null",
                 "");
  g_autofree char *folder = g_strndup (self->box->id, strlen ("a.b-c-") + 12);
  g_autofree char *home =
      g_build_filename (g_get_user_state_dir (), "local/test/local", folder, "home", NULL);
  int fd = open (home, O_RDONLY | O_CLOEXEC);
  g_assert_cmpint (fd, >=, 0);
  return fd;
}

/* Also closes @home. */
static gboolean
job_still_runs (int home)
{
  gboolean runs = flock (home, LOCK_EX | LOCK_NB) != 0;
  close (home);
  return runs;
}

static DfsSandboxInfo *
restore (Fixture *self, guint ttl, GError **error)
{
  DfsCreateRequest request = { .name = self->box->name, .from = self->snapshot, .ttl = ttl };
  return self->adapter->restore (self->provider, self->box->id, &request, NULL, error);
}

/* Takes the only sandbox in the list as the fixture's. Returns whether its id is new. */
static gboolean
follow_list (Fixture *self)
{
  g_autoptr (GPtrArray) list = self->adapter->list (self->provider, NULL, NULL);
  g_assert_cmpuint (list->len, ==, 1);
  g_autoptr (DfsSandboxInfo) old = self->box;
  self->box = dfs_sandbox_info_copy (list->pdata[0]);
  g_assert_cmpstr (self->box->name, ==, old->name);
  g_assert_cmpint (self->box->state, ==, DFS_STATE_RUNNING);
  return !g_str_equal (self->box->id, old->id);
}

static void
test_keeps_paths (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_autofree char *paths = run (self, "pwd -P; cd; pwd -P");
  for (guint ttl = 0; ttl <= 600; ttl += 600)
    {
      int home = change (self);
      g_autofree char *old_id = g_strdup (self->box->id);
      g_assert_true (ttl == 0 || self->adapter->pause (self->provider, old_id, NULL, NULL));
      g_autoptr (GError) error = NULL;
      g_autoptr (DfsSandboxInfo) info = restore (self, ttl, &error);
      g_assert_no_error (error);
      g_assert_false (job_still_runs (home));

      g_assert_null (self->adapter->get (self->provider, old_id, NULL, &error));
      g_assert_error (error, DFS_ERROR, DFS_ERROR_NOT_FOUND);
      g_assert_true (self->adapter->destroy (self->provider, old_id, NULL, NULL));
      g_assert_true (follow_list (self));
      g_assert_cmpstr (self->box->id, ==, info->id);
      g_assert_cmpint (self->box->expires, ==, ttl != 0 ? info->created + ttl : 0);
      assert_prints (self, "pwd -P; cd; pwd -P", paths);
      assert_prints (self, SHOW_FILES, RESTORED_FILES);
    }
  g_assert_true (self->adapter->set_ttl (self->provider, self->box->id, 60, NULL, NULL));
  g_assert_false (follow_list (self));
}

static void
test_keeps_variables (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_assert_true (self->adapter->delete_snapshot (self->provider, self->snapshot->id, NULL, NULL));
  dfs_snapshot_info_free (self->snapshot);
  assert_prints (self, "echo theirs >" VARIABLES "; chmod 500 ~", "");
  self->snapshot = self->adapter->snapshot (self->provider, self->box->id, "s", 0, NULL, NULL);
  const char *cases[][2] = { { "echo own >" VARIABLES, "own\n500\n" },
                             { "chmod 700 ~; rm " VARIABLES, "500\n" } };
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    {
      assert_prints (self, cases[i][0], "");
      g_autoptr (DfsSandboxInfo) info = restore (self, 0, NULL);
      g_assert_true (follow_list (self));
      assert_prints (self, "cat " VARIABLES "; stat -c %a ~", cases[i][1]);
    }
}

static void
test_cut_short (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  guint kept = 0;
  guint finished_later = 0;
  int home = change (self);
  for (int renames = 0;; renames++)
    {
      renames_left = renames;
      g_autoptr (DfsSandboxInfo) info = restore (self, 0, NULL);
      renames_left = -1;
      if (info != NULL)
        break;
      gboolean is_new = follow_list (self);
      g_assert_cmpint (job_still_runs (dup (home)), ==, !is_new);
      assert_prints (self, SHOW_FILES, is_new ? RESTORED_FILES : OLD_FILES);
      kept += !is_new;
      finished_later += is_new;
      if (is_new)
        {
          close (home);
          home = change (self);
        }
    }
  close (home);
  g_assert_true (follow_list (self));
  g_assert_cmpuint (kept, >, 0);
  g_assert_cmpuint (finished_later, >, 6);
}

static void
test_working_dir (Fixture *self, gconstpointer isolation)
{
  g_assert_no_errno (g_mkdir_with_parents (g_get_user_data_dir (), 0700));
  start (self, isolation, g_get_user_data_dir ());
  int home = change (self);
  g_autoptr (GError) error = NULL;
  g_assert_null (restore (self, 0, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_UNSUPPORTED);
  g_assert_nonnull (strstr (error->message, "workingDir"));
  g_assert_false (follow_list (self));
  g_assert_true (job_still_runs (home));
  assert_prints (self, SHOW_FILES "; chmod 700 .", OLD_FILES);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_assert_true (signal (SIGPIPE, SIG_IGN) != SIG_ERR);
  g_test_add ("/restore/none/keeps-paths", Fixture, "none", set_up, test_keeps_paths, tear_down);
  g_test_add ("/restore/bubblewrap/keeps-paths", Fixture, "bubblewrap", set_up, test_keeps_paths,
              tear_down);
  g_test_add ("/restore/bubblewrap/keeps-variables", Fixture, "bubblewrap", set_up,
              test_keeps_variables, tear_down);
  g_test_add ("/restore/none/cut-short", Fixture, "none", set_up, test_cut_short, tear_down);
  g_test_add ("/restore/none/working-dir", Fixture, "none", NULL, test_working_dir, tear_down);
  return g_test_run ();
}
