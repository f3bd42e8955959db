/* What a thread's last call means for its next one. One system call can make several calls to us,
 * and the kernel does not say which belong together. */
#pragma once

#include "cache/cache.h"

enum
{
  DFS_CALLER_SLOTS = 4093
};

/* Needs no lock, and starts as zeros. */
typedef struct
{
  gint retrying[DFS_CALLER_SLOTS];
  gint behind_link[DFS_CALLER_SLOTS];
  gint behind_hook_link[DFS_CALLER_SLOTS];
  gint closed_one_unread[DFS_CALLER_SLOTS];
  gint closed_two_unread[DFS_CALLER_SLOTS];
  gint closed_unread_at[DFS_CALLER_SLOTS]; /* monotonic seconds */
} DfsCallers;

void dfs_callers_note_link (DfsCallers *self, pid_t thread, gboolean is_hook);
void dfs_callers_note_read (DfsCallers *self, pid_t opener);
void dfs_callers_note_closed_unread (DfsCallers *self, pid_t opener);
DfsCallFlags dfs_callers_get_flags (DfsCallers *self, pid_t thread);
/* For an open, a create or an access. @failure: (nullable) */
void dfs_callers_note_outcome (DfsCallers *self, pid_t thread, const GError *failure);
