#include "base/task-group.h"

#include "base/thread.h"

struct DfsTaskGroup
{
  GMutex lock;
  GCond ended;
  GQueue running; /* of Task */
  gboolean finished;
};

typedef struct
{
  GList link;
  /* Referenced, since the last task may still be unlocking when the owner frees the group. */
  DfsTaskGroup *group;
  GCancellable *cancellable;
  DfsTaskFunc func;
  gpointer data;
} Task;

DfsTaskGroup *
dfs_task_group_new (void)
{
  DfsTaskGroup *self = g_atomic_rc_box_new0 (DfsTaskGroup);
  g_mutex_init (&self->lock);
  g_cond_init (&self->ended);
  return self;
}

static void
group_clear (gpointer data)
{
  DfsTaskGroup *self = data;
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->ended);
}

static void
task_free (Task *task)
{
  g_object_unref (task->cancellable);
  g_atomic_rc_box_release_full (task->group, group_clear);
  g_free (task);
}

static void
run_task (gpointer data)
{
  Task *task = data;
  DfsTaskGroup *self = task->group;
  task->func (task->data, task->cancellable);

  g_mutex_lock (&self->lock);
  g_queue_unlink (&self->running, &task->link);
  g_cond_broadcast (&self->ended);
  g_mutex_unlock (&self->lock);
  task_free (task);
}

gboolean
dfs_task_group_spawn_with (DfsTaskGroup *self, GCancellable *cancellable, DfsTaskFunc func,
                           gpointer data, GError **error)
{
  DFS_LOCK (&self->lock);
  if (self->finished)
    {
      g_set_error_literal (error, G_IO_ERROR, G_IO_ERROR_CANCELLED, "It is shutting down");
      return FALSE;
    }
  Task *task = g_new (Task, 1);
  *task = (Task){
    { .data = task }, g_atomic_rc_box_acquire (self), g_object_ref (cancellable), func, data
  };
  g_queue_push_tail_link (&self->running, &task->link);
  if (dfs_run_in_thread (run_task, task, error))
    return TRUE;
  g_queue_unlink (&self->running, &task->link);
  task_free (task);
  return FALSE;
}

gboolean
dfs_task_group_spawn (DfsTaskGroup *self, DfsTaskFunc func, gpointer data, GError **error)
{
  g_autoptr (GCancellable) cancellable = g_cancellable_new ();
  return dfs_task_group_spawn_with (self, cancellable, func, data, error);
}

void
dfs_task_group_wait (DfsTaskGroup *self, gint64 timeout)
{
  gint64 deadline = dfs_monotonic_time () + timeout;
  DFS_LOCK (&self->lock);
  while (self->running.length > 0 && dfs_monotonic_time () < deadline)
    dfs_cond_wait_until (&self->ended, &self->lock, deadline);
}

void
dfs_task_group_finish (DfsTaskGroup *self, gint64 grace)
{
  dfs_task_group_wait (self, grace);
  g_autoptr (GPtrArray) cancellables = g_ptr_array_new_with_free_func (g_object_unref);
  g_mutex_lock (&self->lock);
  self->finished = TRUE;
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
dfs_task_group_is_finished (DfsTaskGroup *self)
{
  DFS_LOCK (&self->lock);
  return self->finished;
}

void
dfs_task_group_free (DfsTaskGroup *self)
{
  dfs_task_group_finish (self, 0);
  g_atomic_rc_box_release_full (self, group_clear);
}
