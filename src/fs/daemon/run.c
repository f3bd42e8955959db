#include "fs/daemon/run.h"

#include <errno.h>
#include <glib-unix.h>
#include <pthread.h>

#include "base/wait.h"
#include "fs/daemon/process.h"

#define WAKE_SIGNAL SIGUSR2
#define WAKE_INTERVAL DFS_MILLISECONDS (2)

typedef struct
{
  DfsFs *fs;
  DfsPools *pools;
  gboolean ending;
  gint served; /* atomic: the server's thread is done */
} Daemon;

static gboolean
on_end (gpointer data)
{
  Daemon *self = data;
  self->ending = TRUE;
  return G_SOURCE_CONTINUE;
}

/* Blocking here holds up only further signals. */
static gboolean
on_reload (gpointer data)
{
  Daemon *self = data;
  g_autoptr (GError) error = NULL;
  if (dfs_pools_reload (self->pools, &error))
    g_message ("Reloaded the configuration");
  else
    g_message ("Keeping the old configuration");
  return G_SOURCE_CONTINUE;
}

static void
on_wake (int number G_GNUC_UNUSED)
{
}

static void *
serve (void *data)
{
  Daemon *self = data;
  dfs_fs_serve (self->fs);
  g_atomic_int_set (&self->served, TRUE);
  g_main_context_wakeup (NULL);
  return NULL;
}

static gboolean
serve_until_end (Daemon *self, GError **error)
{
  pthread_t server;
  int failure = pthread_create (&server, NULL, serve, self);
  if (failure != 0)
    return dfs_fail_errno (error, failure, "Cannot start a thread");
  dfs_process_ready ();
  while (!self->ending && !g_atomic_int_get (&self->served))
    g_main_context_iteration (NULL, TRUE);

  dfs_process_notify ("STOPPING=1");
  dfs_fs_stop (self->fs);
  /* libfuse looks whether it should stop only when a signal interrupts its wait. */
  while (!g_atomic_int_get (&self->served))
    {
      pthread_kill (server, WAKE_SIGNAL);
      g_usleep (WAKE_INTERVAL);
    }
  pthread_join (server, NULL);
  return TRUE;
}

gboolean
dfs_daemon_run (DfsFs *fs, DfsPools *pools, GError **error)
{
  /* The handlers stay while pending changes are sent, so that no second signal cuts that short.
   * Their sources are never dispatched again after this function. */
  static Daemon self;
  self = (Daemon){ .fs = fs, .pools = pools };
  sigaction (WAKE_SIGNAL, &(struct sigaction){ .sa_handler = on_wake }, NULL);
  g_unix_signal_add (SIGTERM, on_end, &self);
  g_unix_signal_add (SIGINT, on_end, &self);
  g_unix_signal_add (SIGHUP, on_reload, &self);

  if (!dfs_fs_mount (fs, pools, error))
    return FALSE;
  gboolean ok = serve_until_end (&self, error);
  dfs_fs_unmount (fs);
  return ok;
}
