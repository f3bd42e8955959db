/* The promises of exec that the layers above rely on, with and without bubblewrap. */
#include "base/config/keys.h"
#include "base/wait.h"
#include "provider/provider.h"
#include "shell/remote.h"

#include <fcntl.h>
#include <signal.h>

#include "isolated-dirs.h"

typedef struct
{
  DfsProvider *provider;
  DfsSandboxInfo *box;
} Fixture;

static void
set_up (Fixture *self, gconstpointer isolation)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsPoolConfig) config = dfs_pool_config_new ("test", "local", "local");
  g_assert_true (dfs_pool_config_set (config, "isolation", isolation, NULL));
  DfsProviderOptions options = { g_get_user_state_dir (), DFS_SECONDS (5) };
  self->provider = dfs_provider_new (config, &options, &error);
  g_assert_no_error (error);
  self->box = self->provider->adapter->create (self->provider, &(DfsCreateRequest){ .name = "box" },
                                               NULL, &error);
  g_assert_no_error (error);
}

static void
tear_down (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_assert_true (self->provider->adapter->destroy (self->provider, self->box->id, NULL, NULL));
  dfs_sandbox_info_free (self->box);
  dfs_provider_unref (self->provider);
}

static GBytes *
exec (Fixture *self, DfsExecRequest request, GCancellable *cancellable, GError **error)
{
  request.in_workdir = TRUE;
  request.timeout = request.timeout ?: 60;
  return self->provider->adapter->exec (self->provider, self->box->id, &request, cancellable,
                                        error);
}

static void
assert_prints (Fixture *self, const char *script, const char *expected)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) output = exec (self, (DfsExecRequest){ .script = script }, NULL, &error);
  g_assert_no_error (error);
  g_assert_cmpstr (g_bytes_get_data (output, NULL), ==, expected);
}

static void
assert_fails (Fixture *self, DfsExecRequest request, DfsError code)
{
  g_autoptr (GError) error = NULL;
  g_assert_null (exec (self, request, NULL, &error));
  g_assert_error (error, DFS_ERROR, (int) code);
}

static void
test_clean_start (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  int leak = open ("/dev/zero", O_RDONLY);
  assert_prints (self,
                 "cat; ls /proc/self/fd | xargs; grep -E '^Sig(Blk|Ign)' /proc/self/status; exit 3",
                 "0 1 2 3\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
  close (leak);
}

static void
test_sizes (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_autofree char *filler = g_strnfill (3000000, 'x');
  g_autofree char *script = g_strconcat ("wc -c <<'END'\n", filler, "\nEND", NULL);
  assert_prints (self, script, "3000001\n");
  assert_fails (self, (DfsExecRequest){ .script = "head -c 5000000 /dev/zero" },
                DFS_ERROR_REPLY_TOO_BIG);
}

static void
test_background_job (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  assert_prints (self, "sleep 1000 & echo $! >pid; echo started", "started\n");
  assert_prints (self, "kill $(cat pid) && echo killed", "killed\n");
}

static void
test_timeout (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  assert_fails (self, (DfsExecRequest){ .script = "sleep 1000", .timeout = 1 },
                DFS_ERROR_TIMED_OUT);
}

static void
test_runs_on (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  DfsExecRequest request = { .script =
                                 "until [ -e go ]; do sleep .02; done; seq 99999 && echo >>log",
                             .silence = DFS_MILLISECONDS (50) };
  assert_fails (self, request, DFS_ERROR_OUTCOME_UNKNOWN);

  g_autoptr (GError) error = NULL;
  g_autoptr (GCancellable) cancellable = g_cancellable_new ();
  g_cancellable_cancel (cancellable);
  g_assert_null (exec (self, request, cancellable, &error));
  g_assert_error (error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  assert_prints (self, "touch go; until [ \"$(wc -l <log)\" = 2 ]; do sleep .02; done; echo both",
                 "both\n");
}

static gpointer
claim (gpointer data)
{
  DfsProvider *provider = data;
  return provider->adapter->create (provider, &(DfsCreateRequest){ .name = "one" }, NULL, NULL);
}

static void
test_one_claim_wins (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  GThread *threads[8];
  for (gsize i = 0; i < G_N_ELEMENTS (threads); i++)
    threads[i] = g_thread_new ("claim", claim, self->provider);
  guint winners = 0;
  for (gsize i = 0; i < G_N_ELEMENTS (threads); i++)
    {
      g_autoptr (DfsSandboxInfo) info = g_thread_join (threads[i]);
      winners += info != NULL;
    }
  g_assert_cmpuint (winners, ==, 1);
}

static void
test_slow_call (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (DfsGate) gate = dfs_gate_new (self->provider, self->box, NULL, NULL);
  g_autoptr (DfsRemote) remote = dfs_remote_new (gate, NULL);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (remote, NULL, &error);
  g_assert_no_error (error);
  /* Silence counts as a stall after 2 s. */
  DfsCall call = { .body = "sleep 3; echo done", .max_size = 100 };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, NULL, &error);
  g_assert_no_error (error);
  g_assert_cmpstr (g_bytes_get_data (reply, NULL), ==, "done\n");
  g_assert_false (call.delivery.uncertain);
}

int
main (int argc, char **argv)
{
  static const struct
  {
    const char *name;
    void (*run) (Fixture *self, gconstpointer unused);
  } tests[] = {
    { "clean-start", test_clean_start },
    { "sizes", test_sizes },
    { "background-job", test_background_job },
    { "timeout", test_timeout },
    { "runs-on", test_runs_on },
    { "slow-call", test_slow_call },
    { "one-claim-wins", test_one_claim_wins },
  };
  static const char *const isolations[] = { "none", "bubblewrap" };
  g_test_init (&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_assert_true (signal (SIGPIPE, SIG_IGN) != SIG_ERR);
  for (gsize i = 0; i < G_N_ELEMENTS (isolations); i++)
    for (gsize j = 0; j < G_N_ELEMENTS (tests); j++)
      {
        g_autofree char *path = g_strjoin ("/", "/local", isolations[i], tests[j].name, NULL);
        g_test_add (path, Fixture, isolations[i], set_up, tests[j].run, tear_down);
      }
  return g_test_run ();
}
