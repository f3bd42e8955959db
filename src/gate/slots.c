#include "gate/slots.h"

#include "base/error.h"

#define LONGEST_DRAIN DFS_SECONDS (5)

enum
{
  MAX_BACKGROUND_REQUESTS = 16,
  MAX_REQUESTS = 24,
  MAX_LONG_POLLS = 256,
};

struct DfsSlots
{
  GMutex lock; /* for all that follows */
  GCond returned;
  guint requests; /* without long polls */
  guint long_polls;
};

DfsSlots *
dfs_slots_new (void)
{
  DfsSlots *self = g_new0 (DfsSlots, 1);
  g_mutex_init (&self->lock);
  g_cond_init (&self->returned);
  return self;
}

void
dfs_slots_free (DfsSlots *self)
{
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->returned);
  g_free (self);
}

gboolean
dfs_slots_take (DfsSlots *self, DfsPriority priority, gboolean long_poll, GCancellable *cancellable,
                GError **error)
{
  guint most = priority == DFS_PRIORITY_INTERACTIVE ? MAX_REQUESTS : MAX_BACKGROUND_REQUESTS;
  if (long_poll)
    most = MAX_LONG_POLLS;

  DFS_LOCK (&self->lock);
  guint *taken = long_poll ? &self->long_polls : &self->requests;
  while (*taken >= most)
    {
      if (priority == DFS_PRIORITY_PREFETCH)
        return dfs_fail (error, DFS_ERROR_THROTTLED, NULL, "Too busy for a prefetch");
      if (!dfs_cond_wait (&self->returned, &self->lock, DFS_FOREVER, cancellable, error))
        return FALSE;
    }
  ++*taken;
  return TRUE;
}

void
dfs_slots_return (DfsSlots *self, gboolean long_poll)
{
  DFS_LOCK (&self->lock);
  guint *taken = long_poll ? &self->long_polls : &self->requests;
  g_assert (*taken > 0);
  --*taken;
  g_cond_broadcast (&self->returned);
}

gboolean
dfs_slots_drain (DfsSlots *self, GCancellable *cancellable, GError **error)
{
  gint64 deadline = dfs_monotonic_time () + LONGEST_DRAIN;
  DFS_LOCK (&self->lock);
  while (self->requests + self->long_polls > 0 && dfs_monotonic_time () < deadline)
    if (!dfs_cond_wait (&self->returned, &self->lock, deadline, cancellable, error))
      return FALSE;
  return TRUE;
}
