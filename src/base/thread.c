#include "base/thread.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/wait.h"

#define IDLE_TIME DFS_MILLISECONDS (500)

enum
{
  HEADROOM_BYTES = 32 << 20
};

/* GLib aborts when an allocation fails, so stacks must not take the last of the address space. */
static gboolean
has_headroom (void)
{
  void *room = mmap (NULL, HEADROOM_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap (room, HEADROOM_BYTES) == 0;
}

GThread *
dfs_thread_new (const char *name, GThreadFunc func, gpointer data, GError **error)
{
  GThread *thread = has_headroom () ? g_thread_try_new (name, func, data, NULL) : NULL;
  if (thread == NULL)
    dfs_fail (error, DFS_ERROR_CAPACITY,
              "Do less at once, or raise this process's limits on threads and memory",
              "This machine refuses to start another thread");
  return thread;
}

/* We cannot use GThreadPool: when it fails to start a thread, it still runs the task later. */
typedef struct
{
  GList link;
  GCond assigned;
  void (*func) (gpointer data); /* %NULL while idle */
  gpointer data;
} Worker;

static GMutex lock;
static GQueue idle_workers; /* the latest first, so that spare ones time out */

static gboolean
wait_for_task (Worker *self)
{
  gint64 deadline = g_get_monotonic_time () + IDLE_TIME;
  DFS_LOCK (&lock);
  self->func = NULL;
  g_queue_push_head_link (&idle_workers, &self->link);
  while (self->func == NULL && g_cond_wait_until (&self->assigned, &lock, deadline))
    continue;
  if (self->func == NULL)
    g_queue_unlink (&idle_workers, &self->link);
  return self->func != NULL;
}

static gpointer
work (gpointer data)
{
  g_autofree Worker *self = data;
  g_cond_init (&self->assigned);
  do
    self->func (self->data);
  while (wait_for_task (self));
  g_cond_clear (&self->assigned);
  return NULL;
}

static gboolean
assign_to_idle_worker (void (*func) (gpointer data), gpointer data)
{
  DFS_LOCK (&lock);
  GList *link = g_queue_pop_head_link (&idle_workers);
  if (link == NULL)
    return FALSE;
  Worker *worker = link->data;
  worker->func = func;
  worker->data = data;
  g_cond_signal (&worker->assigned);
  return TRUE;
}

gboolean
dfs_run_in_thread (void (*func) (gpointer data), gpointer data, GError **error)
{
  if (assign_to_idle_worker (func, data))
    return TRUE;
  Worker *worker = g_new (Worker, 1);
  *worker = (Worker){ .link.data = worker, .func = func, .data = data };
  GThread *thread = dfs_thread_new ("worker", work, worker, error);
  if (thread == NULL)
    g_free (worker);
  else
    g_thread_unref (thread);
  return thread != NULL;
}
