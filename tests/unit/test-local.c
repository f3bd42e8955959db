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
  DfsRemote *remote;
  DfsProbe *probe;
  GCancellable *cancellable;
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
  g_autoptr (DfsGate) gate = dfs_gate_new (self->provider, self->box, NULL, NULL);
  self->remote = dfs_remote_new (gate, NULL);
  self->probe = dfs_remote_probe (self->remote, NULL, &error);
  g_assert_no_error (error);
  self->cancellable = g_cancellable_new ();
}

static void
tear_down (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_object_unref (self->cancellable);
  dfs_probe_unref (self->probe);
  dfs_remote_unref (self->remote);
  g_assert_true (self->provider->adapter->destroy (self->provider, self->box->id, NULL, NULL));
  dfs_sandbox_info_free (self->box);
  dfs_provider_unref (self->provider);
}

static GBytes *
call (Fixture *self, const char *body, GCancellable *cancellable, GError **error)
{
  DfsCall call = { .body = body, .max_size = 4000000 };
  GBytes *reply = dfs_remote_call (self->remote, self->probe, &call, cancellable, error);
  g_assert_true (reply == NULL || !call.delivery.uncertain);
  return reply;
}

static void
assert_prints (Fixture *self, const char *body, const char *expected)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) output = call (self, body, NULL, &error);
  g_assert_no_error (error);
  g_assert_cmpstr (g_bytes_get_data (output, NULL), ==, expected);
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
  g_autoptr (GError) error = NULL;
  g_assert_null (call (self, "head -c 5000000 /dev/zero", NULL, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_PROTOCOL);
  assert_prints (self, "echo next", "next\n");
}

static void
test_background_job (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  assert_prints (self, "sleep 1000 >/dev/null & echo $! >~/pid; echo started", "started\n");
  assert_prints (self, "kill $(cat ~/pid) && echo killed", "killed\n");
}

static void
test_silence (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;
  DfsExecRequest request = { .script = "sleep 1000", .timeout = 3 };
  g_assert_null (
      self->provider->adapter->exec (self->provider, self->box->id, &request, NULL, &error));
  g_assert_error (error, DFS_ERROR, DFS_ERROR_OUTCOME_UNKNOWN);
}

static gpointer
cancel_once_started (gpointer data)
{
  Fixture *self = data;
  assert_prints (self, "until [ -e ~/started ]; do sleep .02; done", "");
  g_cancellable_cancel (self->cancellable);
  return NULL;
}

/* Its output has nowhere to go, which must not stop it halfway. */
static void
test_runs_on (Fixture *self, gconstpointer unused G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;
  GThread *canceller = g_thread_new ("cancel", cancel_once_started, self);
  g_assert_null (call (self,
                       "cd; touch started; until [ -e go ]; do sleep .02; done; "
                       "seq 99999 && touch ended",
                       self->cancellable, &error));
  g_assert_error (error, G_IO_ERROR, G_IO_ERROR_CANCELLED);
  g_thread_join (canceller);
  assert_prints (self, "cd; touch go; until [ -e ended ]; do sleep .02; done; echo yes", "yes\n");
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
  /* Silence counts as a stall after 2 s. */
  assert_prints (self, "sleep 3; echo done", "done\n");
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
    { "silence", test_silence },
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
