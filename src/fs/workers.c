#include "fs/workers.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/thread.h"
#include "base/wait.h"
#include "fs/request.h"

#define WAKE_SIGNAL SIGUSR2
#define TICK DFS_MILLISECONDS (1)

enum
{
  FIRST_WORKERS = 2, /* a second one may be needed just when the system has no thread to give */
  MAX_WORKERS = 16,
};

typedef struct
{
  DfsWorkers *all;
  GThread *thread;
  pthread_t id;
  gboolean is_reading;
} Worker;

struct DfsWorkers
{
  struct fuse_session *session;

  GMutex lock; /* guards the rest */
  GCond monitor_needed;
  GCond worker_needed;
  Worker workers[MAX_WORKERS];
  guint count;
  guint active;  /* reading a request or answering one; the others stand by */
  guint reading; /* of those */
  gboolean one_is_wanted;
  gboolean had_request; /* since the monitor last looked */
  gboolean monitor_sleeps;
  gboolean stopping;
  int failure;
};

DfsWorkers *
dfs_workers_new (void)
{
  DfsWorkers *self = g_new0 (DfsWorkers, 1);
  g_mutex_init (&self->lock);
  g_cond_init (&self->monitor_needed);
  g_cond_init (&self->worker_needed);
  return self;
}

void
dfs_workers_free (DfsWorkers *self)
{
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->monitor_needed);
  g_cond_clear (&self->worker_needed);
  g_free (self);
}

static void
begin_stop (DfsWorkers *self)
{
  DFS_ASSERT_LOCKED (&self->lock);
  self->stopping = TRUE;
  g_cond_signal (&self->monitor_needed);
  g_cond_broadcast (&self->worker_needed);
}

void
dfs_workers_stop (DfsWorkers *self)
{
  DFS_LOCK (&self->lock);
  begin_stop (self);
}

/* Unlocks meanwhile. */
static void
serve_one (Worker *worker, struct fuse_buf *buffer)
{
  DfsWorkers *self = worker->all;
  self->reading++;
  worker->is_reading = TRUE;
  g_mutex_unlock (&self->lock);
  int size = fuse_session_receive_buf (self->session, buffer);
  g_mutex_lock (&self->lock);
  worker->is_reading = FALSE;
  self->reading--;
  if (size == -EINTR || size == -EAGAIN)
    return;
  if (size <= 0)
    {
      self->failure = self->failure ?: -size;
      begin_stop (self);
      return;
    }
  self->had_request = TRUE;
  if (self->monitor_sleeps)
    g_cond_signal (&self->monitor_needed);
  g_mutex_unlock (&self->lock);
  fuse_session_process_buf (self->session, buffer);
  g_mutex_lock (&self->lock);
}

static gpointer
work (gpointer data)
{
  Worker *worker = data;
  DfsWorkers *self = worker->all;
  struct fuse_buf buffer = { 0 };
  DFS_LOCK (&self->lock);
  worker->id = pthread_self ();
  while (!self->stopping)
    if (self->one_is_wanted)
      {
        self->one_is_wanted = FALSE;
        self->active++;
        while (self->reading == 0 && !self->stopping)
          serve_one (worker, &buffer);
        self->active--;
      }
    else
      g_cond_wait (&self->worker_needed, &self->lock);
  free (buffer.mem);
  return NULL;
}

static gboolean
add_worker (DfsWorkers *self, GError **error)
{
  Worker *worker = &self->workers[self->count];
  worker->all = self;
  worker->thread = dfs_thread_new ("fuse", work, worker, error);
  self->count += worker->thread != NULL;
  return worker->thread != NULL;
}

/* Calls in a worker when none was reading at two ticks in a row. It sleeps while the mount is idle.
 */
static void
monitor (DfsWorkers *self)
{
  for (gboolean were_busy = FALSE; !self->stopping;)
    {
      gboolean are_busy = self->reading == 0;
      if (are_busy && were_busy)
        {
          self->one_is_wanted = TRUE;
          g_cond_signal (&self->worker_needed);
          if (self->active == self->count && self->count < MAX_WORKERS)
            add_worker (self, NULL);
        }
      were_busy = are_busy;
      self->monitor_sleeps = !are_busy && !self->had_request;
      self->had_request = FALSE;
      if (self->monitor_sleeps)
        g_cond_wait (&self->monitor_needed, &self->lock);
      else
        dfs_cond_wait_until (&self->monitor_needed, &self->lock, dfs_monotonic_time () + TICK);
    }
}

/* A signal that comes just before a worker's read is lost, so this repeats it. */
static void
interrupt_readers (DfsWorkers *self)
{
  while (self->reading > 0)
    {
      for (guint i = 0; i < self->count; i++)
        if (self->workers[i].is_reading)
          pthread_kill (self->workers[i].id, WAKE_SIGNAL);
      dfs_cond_wait_until (&self->monitor_needed, &self->lock, dfs_monotonic_time () + TICK);
    }
}

static void
on_wake (int number G_GNUC_UNUSED)
{
}

gboolean
dfs_workers_run (DfsWorkers *self, struct fuse_session *session, GError **error)
{
  /* The workers inherit this mask, and so do their threads and the commands of local sandboxes. */
  sigset_t none;
  sigemptyset (&none);
  pthread_sigmask (SIG_SETMASK, &none, NULL);
  sigaction (WAKE_SIGNAL, &(struct sigaction){ .sa_handler = on_wake }, NULL);

  g_mutex_lock (&self->lock);
  self->session = session;
  self->one_is_wanted = TRUE;
  gboolean started = TRUE;
  while (started && self->count < FIRST_WORKERS)
    started = add_worker (self, error);
  if (!started)
    begin_stop (self);
  monitor (self);
  interrupt_readers (self);
  g_mutex_unlock (&self->lock);

  for (guint i = 0; i < self->count; i++)
    g_thread_join (self->workers[i].thread);
  return started
         && (self->failure == 0 || dfs_fail_errno (error, self->failure, "Answering the kernel"));
}
