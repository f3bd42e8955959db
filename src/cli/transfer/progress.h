/* A line on stderr that shows how a copy is going, if that is a terminal. */
#pragma once

#include "cli/transfer/entry.h"

typedef struct DfsProgress DfsProgress;

/* Returns: (transfer full) (nullable): %NULL if there is no terminal to show it on */
DfsProgress *dfs_progress_start (const DfsTally *tally);
/* Leaves the totals on the screen. */
void dfs_progress_end (DfsProgress *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsProgress, dfs_progress_end)
