#include "testbench.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/config/keys.h"
#include "base/report.h"

/* Long enough for a thread in the background to poll a file lock again. */
#define BACKGROUND_TIME DFS_MILLISECONDS (100)

enum
{
  OPEN_DIRECTORIES = 8,
};

/* The pools log each error that they report, and the tests provoke many. */
static void
log_as_debug (const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
              const char *message, gpointer data G_GNUC_UNUSED)
{
  if (g_getenv ("G_MESSAGES_DEBUG") != NULL)
    g_print ("# %s\n", message);
}

void
testbench_init (int *argc, char ***argv)
{
  g_test_init (argc, argv, NULL);
  g_test_set_nonfatal_assertions ();
  g_log_set_handler (G_LOG_DOMAIN, G_LOG_LEVEL_MESSAGE | G_LOG_LEVEL_INFO | G_LOG_LEVEL_DEBUG,
                     log_as_debug, NULL);
}

/* Records are written with fsync, which only a file system in memory makes cheap. */
static char *
make_directory (void)
{
  const char *parent = access ("/dev/shm", W_OK) == 0 ? "/dev/shm" : g_get_tmp_dir ();
  char *path = g_build_filename (parent, "dfs-testbench-XXXXXX", NULL);
  if (g_mkdtemp (path) == NULL)
    g_error ("Cannot make a directory in %s", parent);
  return path;
}

Testbench *
testbench_new (const TestbenchOptions *options)
{
  /* The errors files are global, and go by the pool's name. */
  static guint count;
  g_autofree char *name = g_strdup_printf ("pool%u", ++count);
  dfs_clock_freeze ();

  Testbench *self = g_new (Testbench, 1);
  self->directory = make_directory ();
  self->state_dir = g_build_filename (self->directory, "state", NULL);
  self->pools = g_ptr_array_new ();
  self->backend = backend_new (
      &(BackendOptions){ options->has_restore, options->real_guests ? self->directory : NULL });
  self->config = dfs_pool_config_new ("test", name, "scripted");
  self->config->idle_pause = options->idle_pause;
  return self;
}

static int
remove_entry (const char *path, const struct stat *status G_GNUC_UNUSED, int type G_GNUC_UNUSED,
              struct FTW *position G_GNUC_UNUSED)
{
  return remove (path);
}

void
testbench_free (Testbench *self)
{
  backend_release (self->backend);
  while (self->pools->len > 0)
    testbench_close_pool (self, self->pools->pdata[0]);
  backend_free (self->backend);
  nftw (self->directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
  dfs_pool_config_unref (self->config);
  g_ptr_array_unref (self->pools);
  g_free (self->state_dir);
  g_free (self->directory);
  g_free (self);
}

DfsPool *
testbench_open_pool (Testbench *self, PoolKind kind)
{
  static const DfsCacheOptions cache = { .timeout = DFS_SECONDS (1) };
  DfsPoolOptions options = { .state_dir = self->state_dir,
                             .cache = kind == AS_MOUNT ? &cache : NULL };
  g_autoptr (GError) error = NULL;
  DfsPool *pool = dfs_pool_new (self->config, &options, &error);
  if (pool == NULL)
    g_error ("%s", error->message);
  g_ptr_array_add (self->pools, pool);
  scheduler_settle ();
  return pool;
}

static gboolean
close_pool (gpointer pool, GCancellable *cancellable G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  dfs_pool_close (pool);
  dfs_pool_unref (pool);
  return TRUE;
}

void
testbench_close_pool (Testbench *self, DfsPool *pool)
{
  g_ptr_array_remove (self->pools, pool);
  if (task_run (close_pool, pool) != 0)
    g_test_fail_printf ("A pool is slow to close");
}

char *
testbench_dup_errors (Testbench *self)
{
  return dfs_report_dup_lines (self->config->name, BOX);
}

int
testbench_run (TaskFunc func, Call *call)
{
  int result = task_run (func, call);
  scheduler_run_for (BACKGROUND_TIME);
  return result;
}

static DfsSandbox *
look_up (const Call *call, GCancellable *cancellable, GError **error)
{
  return dfs_pool_lookup (call->pool, BOX, cancellable, error);
}

gboolean
call_create (gpointer data, GCancellable *cancellable, GError **error)
{
  const Call *call = data;
  DfsCreateOptions options = { .name = BOX, .ttl = call->seconds };
  g_autoptr (DfsSandbox) sandbox = dfs_pool_create (call->pool, &options, cancellable, error);
  return sandbox != NULL;
}

gboolean
call_pause (gpointer call, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  return sandbox != NULL && dfs_sandbox_pause (sandbox, cancellable, error);
}

gboolean
call_resume (gpointer call, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  return sandbox != NULL && dfs_sandbox_resume (sandbox, cancellable, error);
}

gboolean
call_set_ttl (gpointer data, GCancellable *cancellable, GError **error)
{
  const Call *call = data;
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  return sandbox != NULL && dfs_sandbox_set_ttl (sandbox, call->seconds, cancellable, error);
}

gboolean
call_snapshot (gpointer data, GCancellable *cancellable, GError **error)
{
  const Call *call = data;
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  g_autofree char *name =
      sandbox != NULL ? dfs_sandbox_snapshot (sandbox, call->word, 0, cancellable, error) : NULL;
  return name != NULL;
}

gboolean
call_fork (gpointer data, GCancellable *cancellable, GError **error)
{
  const Call *call = data;
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  g_autoptr (DfsSandbox) copy =
      sandbox != NULL ? dfs_sandbox_fork (sandbox, call->word, 0, cancellable, error) : NULL;
  return copy != NULL;
}

gboolean
call_restore (gpointer data, GCancellable *cancellable, GError **error)
{
  const Call *call = data;
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  return sandbox != NULL && dfs_sandbox_restore (sandbox, call->word, cancellable, error);
}

gboolean
call_delete (gpointer call, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  return sandbox != NULL && dfs_sandbox_delete (sandbox, cancellable, error);
}

gboolean
call_list (gpointer data, GCancellable *cancellable, GError **error)
{
  Call *call = data;
  g_autoptr (GPtrArray) sandboxes = dfs_pool_refresh (call->pool, cancellable, error)
                                        ? dfs_pool_list (call->pool, cancellable, error)
                                        : NULL;
  for (guint i = 0; sandboxes != NULL && i < sandboxes->len; i++)
    {
      g_strlcat (call->output, i > 0 ? " " : "", sizeof call->output);
      g_strlcat (call->output, dfs_sandbox_get_name (sandboxes->pdata[i]), sizeof call->output);
    }
  return sandboxes != NULL;
}

gboolean
call_exec (gpointer data, GCancellable *cancellable, GError **error)
{
  const Call *call = data;
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  DfsJobSpec spec = { .kind = call->kind, .command = call->word };
  g_autoptr (DfsJob) job = sandbox != NULL ? dfs_job_new (&spec, error) : NULL;
  return job != NULL && dfs_sandbox_run (sandbox, job, cancellable, error);
}

gboolean
call_read (gpointer data, GCancellable *cancellable, GError **error)
{
  Call *call = data;
  g_autoptr (DfsSandbox) sandbox = look_up (call, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  DfsRemote *remote = dfs_sandbox_get_remote (sandbox);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (remote, cancellable, error);
  DfsCall request = { .body = GUEST_READ_DISK, .max_size = sizeof call->output - 1 };
  g_autoptr (GBytes) reply =
      probe != NULL ? dfs_remote_call (remote, probe, &request, cancellable, error) : NULL;
  if (reply != NULL)
    g_strlcpy (call->output, g_bytes_get_data (reply, NULL), sizeof call->output);
  return reply != NULL;
}
