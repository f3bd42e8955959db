/* What is known of one sandbox's started jobs, a moment old at most. Thread-safe. */
#pragma once

#include "shell/job/started.h"

typedef struct DfsBoard DfsBoard;

/* @on_end: called, with no lock held, before anyone is told that a job has ended */
DfsBoard *dfs_board_new (DfsRunner *runner, DfsGate *gate, void (*on_end) (gpointer data),
                         gpointer data);
void dfs_board_free (DfsBoard *self);

/* Takes %DFS_NO_WAIT. Returns: (transfer full) (element-type DfsStarted): not to be changed */
GPtrArray *dfs_board_list (DfsBoard *self, GCancellable *cancellable, GError **error);
/* Makes the next list ask the sandbox. */
void dfs_board_expire (DfsBoard *self);
