#include "base/single-flight.h"

#include "base/error.h"

void
dfs_single_flight_init (DfsSingleFlight *self, GMutex *lock)
{
  *self = (DfsSingleFlight){ .lock = lock };
  g_cond_init (&self->ended);
}

void
dfs_single_flight_clear (DfsSingleFlight *self)
{
  g_clear_error (&self->last_failure);
  g_cond_clear (&self->ended);
}

gboolean
dfs_single_flight_wait (DfsSingleFlight *self, gint64 deadline, GCancellable *cancellable,
                        GError **error)
{
  DFS_ASSERT_LOCKED (self->lock);
  guint64 failures = self->failures;
  while (self->running && self->failures == failures && dfs_monotonic_time () < deadline)
    if (!dfs_cond_wait (&self->ended, self->lock, deadline, cancellable, error))
      return FALSE;
  if (self->failures != failures)
    g_propagate_error (error, g_error_copy (self->last_failure));
  return self->failures == failures;
}

void
dfs_single_flight_begin (DfsSingleFlight *self)
{
  DFS_ASSERT_LOCKED (self->lock);
  g_assert (!self->running);
  self->running = TRUE;
  g_mutex_unlock (self->lock);
}

void
dfs_single_flight_end (DfsSingleFlight *self, const GError *failure)
{
  g_mutex_lock (self->lock);
  self->running = FALSE;
  g_cond_broadcast (&self->ended);
  if (failure == NULL || dfs_error_is_cancelled (failure))
    return;
  g_clear_error (&self->last_failure);
  self->last_failure = g_error_copy (failure);
  self->failures++;
}
