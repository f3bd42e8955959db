#include "pool/crew.h"

struct DfsCrew
{
  GCancellable *cancellable;
  GMutex lock;
  GCond idle;
  guint running;
  gboolean finished;
};

typedef struct
{
  DfsCrew *tasks;
  DfsTaskFunc func;
  gpointer data;
} Task;

DfsCrew *
dfs_crew_new (void)
{
  DfsCrew *self = g_new0 (DfsCrew, 1);
  self->cancellable = g_cancellable_new ();
  g_mutex_init (&self->lock);
  g_cond_init (&self->idle);
  return self;
}

static void
run_task (gpointer data)
{
  Task task = *(Task *) data;
  g_free (data);
  task.func (task.data, task.tasks->cancellable);
  DFS_LOCK (&task.tasks->lock);
  if (--task.tasks->running == 0)
    g_cond_broadcast (&task.tasks->idle);
}

gboolean
dfs_crew_spawn (DfsCrew *self, DfsTaskFunc func, gpointer data)
{
  DFS_LOCK (&self->lock);
  if (self->finished)
    return FALSE;
  self->running++;
  Task task = { self, func, data };
  dfs_spawn (run_task, g_memdup2 (&task, sizeof task));
  return TRUE;
}

void
dfs_crew_finish (DfsCrew *self, gint64 grace)
{
  gint64 deadline = g_get_monotonic_time () + grace;
  g_mutex_lock (&self->lock);
  while (self->running > 0 && g_get_monotonic_time () < deadline)
    g_cond_wait_until (&self->idle, &self->lock, deadline);
  self->finished = TRUE;
  g_mutex_unlock (&self->lock);

  g_cancellable_cancel (self->cancellable);
  DFS_LOCK (&self->lock);
  while (self->running > 0)
    g_cond_wait (&self->idle, &self->lock);
}

void
dfs_crew_free (DfsCrew *self)
{
  dfs_crew_finish (self, 0);
  g_object_unref (self->cancellable);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->idle);
  g_free (self);
}

struct DfsStop
{
  GCancellable *cancellable;
  GCancellable *sources[2];
  gulong handlers[2];
  gint64 patience;
  DfsCrew *timer; /* nullable */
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
      self->timer = dfs_crew_new ();
      dfs_crew_spawn (self->timer, fire_later, self);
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
  g_clear_pointer (&self->timer, dfs_crew_free);
  for (gsize i = 0; i < G_N_ELEMENTS (self->sources); i++)
    g_cancellable_disconnect (self->sources[i], self->handlers[i]);
  g_object_unref (self->cancellable);
  g_free (self);
}
