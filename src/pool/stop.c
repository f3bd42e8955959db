#include "pool/stop.h"

#include "base/task-group.h"

struct DfsStop
{
  GCancellable *cancellable;
  GCancellable *sources[2];
  gulong handlers[2];
  gint64 patience;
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
  DfsStop *self = data;
  if (dfs_sleep (self->patience, cancellable, NULL))
    g_cancellable_cancel (self->cancellable);
}

DfsStop *
dfs_stop_new (GCancellable *first, GCancellable *second, gint64 patience)
{
  DfsStop *self = g_new (DfsStop, 1);
  *self = (DfsStop){ g_cancellable_new (), { first, second }, { 0, 0 }, patience, NULL };
  for (gsize i = 0; i < G_N_ELEMENTS (self->sources); i++)
    if (self->sources[i] != NULL)
      self->handlers[i] =
          g_cancellable_connect (self->sources[i], G_CALLBACK (fire), self->cancellable, NULL);
  if (patience != DFS_FOREVER)
    {
      self->timer = dfs_task_group_new ();
      /* With nothing to keep the time, it is up at once. */
      if (!dfs_task_group_spawn (self->timer, fire_later, self, NULL))
        g_cancellable_cancel (self->cancellable);
    }
  return self;
}

GCancellable *
dfs_stop_get (DfsStop *self)
{
  return self->cancellable;
}

void
dfs_stop_free (DfsStop *self)
{
  g_clear_pointer (&self->timer, dfs_task_group_free);
  for (gsize i = 0; i < G_N_ELEMENTS (self->sources); i++)
    g_cancellable_disconnect (self->sources[i], self->handlers[i]);
  g_object_unref (self->cancellable);
  g_free (self);
}
