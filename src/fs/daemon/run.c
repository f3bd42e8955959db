#include "fs/daemon/run.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "cache/cache.h"
#include "fs/daemon/process.h"

typedef struct
{
  DfsFs *fs;
  DfsPools *pools;
  GError *failure; /* of the server's thread */
} Daemon;

/* What the main thread waits for. GLib's signal sources need a thread, and abort without one. */
static sem_t wakeup;
static atomic_bool must_end, must_reload;
static atomic_bool served; /* the server's thread is done */

static void
set_and_wake (atomic_bool *flag)
{
  *flag = true;
  sem_post (&wakeup);
}

static void
on_signal (int number)
{
  int saved = errno;
  set_and_wake (number == SIGHUP ? &must_reload : &must_end);
  errno = saved;
}

static void *
serve (void *data)
{
  Daemon *self = data;
  dfs_fs_serve (self->fs, &self->failure);
  set_and_wake (&served);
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
  while (!must_end && !served)
    if (atomic_exchange (&must_reload, false))
      dfs_pools_reload (self->pools, NULL); /* blocking here holds up only further signals */
    else
      sem_wait (&wakeup);

  dfs_process_notify ("STOPPING=1");
  /* Only the kernel has these pages, and it drops them once the connection ends. */
  if (!served)
    dfs_cache_collect_mapped_pages ();
  dfs_fs_stop (self->fs);
  pthread_join (server, NULL);
  return self->failure == NULL || dfs_propagate (error, &self->failure);
}

gboolean
dfs_daemon_run (DfsFs *fs, DfsPools *pools, GError **error)
{
  /* The handlers stay while pending changes are sent, so that no second signal cuts that short. */
  static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
  struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
  sem_init (&wakeup, 0, 0);
  for (gsize i = 0; i < G_N_ELEMENTS (signals); i++)
    sigaction (signals[i], &action, NULL);

  if (!dfs_fs_mount (fs, pools, error))
    return FALSE;
  gboolean ok = serve_until_end (&(Daemon){ fs, pools, NULL }, error);
  dfs_fs_unmount (fs);
  return ok;
}
