#include "fs/callers.h"

#include <errno.h>

#include "base/clock.h"

enum
{
  UNREAD_MEMORY_SECONDS = 3,
};

/* A slot holds a thread's id plus one, since a caller in another process namespace has the id 0. */

static gboolean
has (gint *slots, pid_t thread)
{
  return g_atomic_int_get (&slots[thread % DFS_CALLER_SLOTS]) == thread + 1;
}

static void
set (gint *slots, pid_t thread, gboolean value)
{
  gint *slot = &slots[thread % DFS_CALLER_SLOTS];
  if (value)
    g_atomic_int_set (slot, thread + 1);
  else
    g_atomic_int_compare_and_exchange (slot, thread + 1, 0);
}

void
dfs_callers_note_link (DfsCallers *self, pid_t thread, gboolean is_hook)
{
  set (self->behind_link, thread, TRUE);
  if (is_hook)
    set (self->behind_hook_link, thread, TRUE);
}

static gint
now_in_seconds (void)
{
  return (gint) (dfs_monotonic_time () / G_USEC_PER_SEC);
}

static gboolean
has_closed_unread (DfsCallers *self, pid_t thread)
{
  gint closed_at = g_atomic_int_get (&self->closed_unread_at[thread % DFS_CALLER_SLOTS]);
  return thread != 0 && has (self->closed_one_unread, thread)
         && now_in_seconds () - closed_at < UNREAD_MEMORY_SECONDS;
}

void
dfs_callers_note_read (DfsCallers *self, pid_t opener)
{
  set (self->closed_one_unread, opener, FALSE);
}

void
dfs_callers_note_closed_unread (DfsCallers *self, pid_t opener)
{
  set (self->closed_two_unread, opener, has_closed_unread (self, opener));
  set (self->closed_one_unread, opener, TRUE);
  g_atomic_int_set (&self->closed_unread_at[opener % DFS_CALLER_SLOTS], now_in_seconds ());
}

DfsCallFlags
dfs_callers_get_flags (DfsCallers *self, pid_t thread)
{
  DfsCallFlags unread = 0;
  if (has_closed_unread (self, thread))
    unread =
        has (self->closed_two_unread, thread) ? DFS_CALL_AFTER_TWO_UNREAD : DFS_CALL_AFTER_UNREAD;
  return unread | (has (self->retrying, thread) ? DFS_CALL_IS_RETRY : 0)
         | (has (self->behind_link, thread) ? DFS_CALL_THROUGH_LINK : 0)
         | (has (self->behind_hook_link, thread) ? DFS_CALL_THROUGH_HOOK_LINK : 0);
}

void
dfs_callers_note_outcome (DfsCallers *self, pid_t thread, const GError *failure)
{
  if (dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK))
    return;
  set (self->retrying, thread,
       g_error_matches (failure, DFS_ERRNO, ESTALE) && !has (self->retrying, thread));
  set (self->behind_link, thread, FALSE);
  set (self->behind_hook_link, thread, FALSE);
}
