#include "base/linked-cancellable.h"

#include "base/task-group.h"

struct DfsLinkedCancellable
{
  GCancellable *cancellable;
  GCancellable *sources[2];
  gulong handlers[2];
  gint64 timeout;
  DfsTaskGroup *timer; /* nullable */
};

static void
fire (GCancellable *source G_GNUC_UNUSED, gpointer cancellable)
{
  g_cancellable_cancel (cancellable);
}

static void
fire_later (gpointer data, GCancellable *cancellable)
{
  DfsLinkedCancellable *self = data;
  if (dfs_sleep (self->timeout, cancellable, NULL))
    g_cancellable_cancel (self->cancellable);
}

DfsLinkedCancellable *
dfs_linked_cancellable_new (GCancellable *first, GCancellable *second, gint64 timeout)
{
  DfsLinkedCancellable *self = g_new (DfsLinkedCancellable, 1);
  *self =
      (DfsLinkedCancellable){ g_cancellable_new (), { first, second }, { 0, 0 }, timeout, NULL };
  for (gsize i = 0; i < G_N_ELEMENTS (self->sources); i++)
    if (self->sources[i] != NULL)
      self->handlers[i] =
          g_cancellable_connect (self->sources[i], G_CALLBACK (fire), self->cancellable, NULL);
  if (timeout != DFS_FOREVER)
    {
      self->timer = dfs_task_group_new ();
      /* If the timer's thread cannot start, time out at once. */
      if (!dfs_task_group_spawn (self->timer, fire_later, self, NULL))
        g_cancellable_cancel (self->cancellable);
    }
  return self;
}

GCancellable *
dfs_linked_cancellable_get (DfsLinkedCancellable *self)
{
  return self->cancellable;
}

void
dfs_linked_cancellable_free (DfsLinkedCancellable *self)
{
  g_clear_pointer (&self->timer, dfs_task_group_free);
  for (gsize i = 0; i < G_N_ELEMENTS (self->sources); i++)
    g_cancellable_disconnect (self->sources[i], self->handlers[i]);
  g_object_unref (self->cancellable);
  g_free (self);
}
