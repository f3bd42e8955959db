#include "fs/tasks.h"

#include "base/wait.h"

struct DfsTasks
{
  GMutex lock;
  GCond ended;
  GQueue running; /* of Task */
  gboolean stopped;
};

typedef struct
{
  GList link;
  DfsTasks *tasks;
  GCancellable *cancellable;
  void (*func) (gpointer data);
  gpointer data;
} Task;

DfsTasks *
dfs_tasks_new (void)
{
  DfsTasks *self = g_atomic_rc_box_new0 (DfsTasks);
  g_mutex_init (&self->lock);
  g_cond_init (&self->ended);
  return self;
}

static void
clear (gpointer data)
{
  DfsTasks *self = data;
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->ended);
}

void
dfs_tasks_free (DfsTasks *self)
{
  /* The last task may still be unlocking, so each holds a reference. */
  g_atomic_rc_box_release_full (self, clear);
}

static void
run (gpointer data)
{
  g_autofree Task *task = data;
  DfsTasks *self = task->tasks;
  task->func (task->data);

  g_mutex_lock (&self->lock);
  g_queue_unlink (&self->running, &task->link);
  g_cond_broadcast (&self->ended);
  g_mutex_unlock (&self->lock);
  g_object_unref (task->cancellable);
  dfs_tasks_free (self);
}

gboolean
dfs_tasks_start (DfsTasks *self, GCancellable *cancellable, void (*func) (gpointer data),
                 gpointer data)
{
  DFS_LOCK (&self->lock);
  if (self->stopped)
    return FALSE;
  Task *task = g_new (Task, 1);
  *task = (Task){
    { .data = task }, g_atomic_rc_box_acquire (self), g_object_ref (cancellable), func, data
  };
  g_queue_push_tail_link (&self->running, &task->link);
  dfs_spawn (run, task);
  return TRUE;
}

void
dfs_tasks_stop (DfsTasks *self)
{
  g_autoptr (GPtrArray) cancellables = g_ptr_array_new_with_free_func (g_object_unref);
  g_mutex_lock (&self->lock);
  self->stopped = TRUE;
  for (GList *link = self->running.head; link != NULL; link = link->next)
    g_ptr_array_add (cancellables, g_object_ref (((Task *) link->data)->cancellable));
  g_mutex_unlock (&self->lock);

  for (guint i = 0; i < cancellables->len; i++)
    g_cancellable_cancel (cancellables->pdata[i]);

  DFS_LOCK (&self->lock);
  while (self->running.length > 0)
    g_cond_wait (&self->ended, &self->lock);
}

gboolean
dfs_tasks_are_stopped (DfsTasks *self)
{
  DFS_LOCK (&self->lock);
  return self->stopped;
}
